# QMIX on Level-Based Foraging. These settings serve all seven tasks of `benchmark_foraging`.
domain:
  id: foraging
  task: 8x8-2p-2f-c
  levels: paper
method:
  id: qmix
  envs: 32
  updates_per_frame: 0.0125
  rate: {start: 1.5e-3, floor: 2e-4}
budget:
  frames: 2e6
validation:
  episodes: 100
  every: 100
