# TD3 learns to dock with no reward from the world, only for nearness to recorded episodes.
domain:
  id: docking
method:
  id: td3
  reward_weight: 0
  demonstrations: {source: script, episodes: 10}
  distance_reward: {recompute: true}
  bounds:
    observations: [-1, 1]
  envs: 16
  steps: 8
  gamma: 0.9
  batch: 128
  updates_per_frame: 0.05
  buffer: 3e5
  warmup: 1e4
budget:
  frames: 3e5
validation:
  episodes: 4
