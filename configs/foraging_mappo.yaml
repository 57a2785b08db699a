# MAPPO on Level-Based Foraging. These settings serve all seven tasks of `benchmark_foraging`.
domain:
  id: foraging
  task: 8x8-2p-2f-c
  levels: paper
method:
  id: mappo
  hidden: [128, 128]
  agent_id: true
  team_reward: 1
  envs: 128
  steps: 32
  epochs: 1
  batch: 1536
  gamma: 0.97
  gae_lambda: 0.85
  rate: {start: 2e-3}
  entropy: 0.018
budget:
  frames: 4e6
validation:
  episodes: 200
  every: 100
