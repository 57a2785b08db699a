domain:
  id: pettingzoo:mpe/simple_spread-v4
  continuous_actions: true
method:
  id: hierarchical
  skills: {rewards: skills.py:spread}
budget:
  frames: 3e5
