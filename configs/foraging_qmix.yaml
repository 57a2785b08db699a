# QMIX on Level-Based Foraging. These settings serve all seven tasks of `benchmark_foraging`.
domain:
  id: foraging
  task: 8x8-2p-2f-c
  levels: paper
method:
  id: qmix
  envs: 32
  batch: 20
  buffer: 5e4
  gamma: 0.88
  td_lambda: 0.75
  tau: 0.05
  rate: {start: 2.5e-3, floor: 3e-4}
  epsilon: {start: 1, temperature: 7, floor: 0.15}
budget:
  frames: 2e6
validation:
  episodes: 300
  every: 300
