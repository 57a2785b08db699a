# A3C balances CartPole.
domain:
  id: gymnasium:CartPole-v1
method:
  id: a3c
  gamma: 0.98
  gae_lambda: 0.95
  rate: {start: 3e-4}
budget:
  frames: 3e5
