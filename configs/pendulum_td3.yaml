# TD3 swings the pendulum up.
domain:
  id: gymnasium:Pendulum-v1
method:
  id: td3
  gamma: 0.98
budget:
  frames: 2e4
validation:
  episodes: 5
