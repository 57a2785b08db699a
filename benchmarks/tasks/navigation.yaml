domain:
  id: vmas:navigation
method:
  id: hierarchical
  skills: {rewards: skills.py:navigation}
budget:
  frames: 6e5
