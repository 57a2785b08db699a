# TD3 reaches a goal pose through a frozen lower policy, which learned from the first samples.
domain:
  id: docking
  spin: false
method:
  id: td3
  connected:
    hold: 4
    reach: [0.08, 0.08, 0.14]  # four steps at top speed
  bounds:
    observations: [-0.4, 0.4]
  envs: 16
  steps: 8
  gamma: 0.8
  noise: {start: 0.3}
  actor_rate: {start: 1e-3}
  critic_rate: {start: 2e-3}
  batch: 128
  updates_per_frame: 0.05
  buffer: 3e5
  warmup: 15000
budget:
  frames: 3e5
validation:
  episodes: 4
