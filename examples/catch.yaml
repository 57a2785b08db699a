# A convolutional policy learns to catch the red ball.
domain:
  id: catch.py:Catch
  max_episode_steps: 7
method:
  id: a2c
  convolutions: [[16, 3, 3], [16, 1, 1]]
  hidden: [64]
  envs: 16
  steps: 7
  gamma: 0.9
  rate: 2e-3
budget:
  frames: 6e4
validation:
  episodes: 50
