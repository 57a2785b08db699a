# DQN balances CartPole.
domain:
  id: gymnasium:CartPole-v1
method:
  id: dqn
  n_step: 3
  batch: 128
  updates_per_frame: 0.25
budget:
  frames: 1e5
