domain:
  id: courier        # the entry point's name, once the example is installed
method:
  id: hierarchical
  population: 20
  episodes: 5
  skills:
    updates_per_frame: 0.03
budget:
  frames: 2e5
validation:
  episodes: 50
