domain:
  id: kitchen.py:Kitchen
method:
  id: hierarchical
budget:
  frames: 1e6
