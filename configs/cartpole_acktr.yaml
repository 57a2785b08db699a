# ACKTR balances CartPole.
domain:
  id: gymnasium:CartPole-v1
method:
  id: acktr
  envs: 16
  steps: 16
  gamma: 0.98
  gae_lambda: 0.95
  normalise_observations: true
  normalise_rewards: true
budget:
  frames: 1e5
