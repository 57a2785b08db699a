# The hierarchy on Level-Based Foraging, with the method's defaults.
domain:
  id: foraging
  task: 8x8-2p-2f-c
  levels: paper
method:
  id: hierarchical
budget:
  frames: 2e6
