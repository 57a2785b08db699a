domain:
  id: tugs.py:Tugs
method:
  id: hierarchical
budget:
  frames: 1e6
