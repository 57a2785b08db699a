domain:
  id: gymnasium:LunarLanderContinuous-v3
method:
  id: hierarchical
  skills: {rewards: skills.py:lander}
budget:
  frames: 5e5
