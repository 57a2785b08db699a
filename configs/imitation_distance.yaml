# PPO learns to dock with no reward from the world, only for nearness to recorded episodes.
domain:
  id: docking
method:
  id: ppo
  reward_weight: 0
  demonstrations: {source: script, episodes: 10}
  distance_reward: {every: 5}
  envs: 32
  steps: 128
  epochs: 4
  batch: 512
  gamma: 0.97
  entropy: 0
  rate: {start: 1e-3}
  normalise_rewards: returns
budget:
  frames: 2e6
validation:
  episodes: 4
