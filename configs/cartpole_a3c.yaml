# A3C balances CartPole.
domain:
  id: gymnasium:CartPole-v1
method:
  id: a3c
  rate: {start: 7e-4}
budget:
  frames: 3e5
