domain:
  id: courier        # the entry point's name, once the example is installed
method:
  id: hierarchical
  population: 20
  episodes: 5
  kin: 0.5
budget:
  frames: 3e5
validation:
  episodes: 50
