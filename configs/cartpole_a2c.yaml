# A2C balances CartPole.
domain:
  id: gymnasium:CartPole-v1
method:
  id: a2c
  envs: 16
  steps: 16
  gamma: 0.98
  gae_lambda: 0.95
  rate: {start: 1e-3}
budget:
  frames: 3e5
