# D4PG swings the pendulum up.
domain:
  id: gymnasium:Pendulum-v1
method:
  id: d4pg
  gamma: 0.98
  lowest_return: -600
  highest_return: 0
  noise: 0.2
budget:
  frames: 2e4
validation:
  episodes: 5
