# DQN balances CartPole.
domain:
  id: gymnasium:CartPole-v1
method:
  id: dqn
  n_step: 5
  batch: 128
  updates_per_frame: 0.2
  rate: {start: 2e-3}
budget:
  frames: 1e5
