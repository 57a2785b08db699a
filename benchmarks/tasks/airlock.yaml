domain:
  id: airlock.py:Airlock
method:
  id: hierarchical
budget:
  frames: 1e6
