domain:
  id: harbour.py:Harbour
method:
  id: hierarchical
budget:
  frames: 1e6
