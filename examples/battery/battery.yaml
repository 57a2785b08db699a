domain:
  id: battery.py:Battery
  drain: 0.05
method:
  id: hierarchical
budget:
  frames: 2e6
