# PPO balances CartPole, with the RL Zoo's settings.
domain:
  id: gymnasium:CartPole-v1
method:
  id: ppo
  envs: 8
  steps: 32
  batch: 256
  epochs: 20
  gamma: 0.98
  gae_lambda: 0.8
  rate: {start: 1e-3}
  clip: {start: 0.2}
  entropy: 0
  normalise_observations: false
  normalise_rewards: false
budget:
  frames: 1e5
