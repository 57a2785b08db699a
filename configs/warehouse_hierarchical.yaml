# The hierarchy in the multi-robot warehouse, with the method's defaults.
domain:
  id: warehouse
  task: tiny-2ag
method:
  id: hierarchical
budget:
  frames: 5e6
