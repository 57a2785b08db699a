# A2C balances CartPole.
domain:
  id: gymnasium:CartPole-v1
method:
  id: a2c
  rate: {start: 7e-4}
budget:
  frames: 3e5
