# DDPG swings the pendulum up.
domain:
  id: gymnasium:Pendulum-v1
method:
  id: ddpg
  gamma: 0.98
budget:
  frames: 2e4
validation:
  episodes: 5
