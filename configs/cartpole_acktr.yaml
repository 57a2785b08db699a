# ACKTR balances CartPole.
domain:
  id: gymnasium:CartPole-v1
method:
  id: acktr
  envs: 4
  steps: 32
  gamma: 0.98
  gae_lambda: 0.8
  rate: 1
  fisher:
    kl: 0.02
    damping: 0.03
    momentum: 0   # in so short a run, it would only carry stale steps
  normalise_rewards: returns
budget:
  frames: 5e4
play: greedy   # so short a run has no frames to validate both ways
