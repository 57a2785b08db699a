# The seven foraging tasks of Papoudakis et al. (2021): MAPPO in half the paper's frames, and QMIX.
base: foraging_mappo
seeds: 5
variants:
  mappo: {budget.frames: 1e7}
  qmix:  # as in foraging_qmix
    method:
      id: qmix
      hidden: [64]
      envs: 32
      batch: 20
      buffer: 5e4
      gamma: 0.88
      td_lambda: 0.75
      tau: 0.05
      rate: {start: 2.5e-3, floor: 3e-4}
      epsilon: {start: 1, temperature: 7, floor: 0.15}
    budget.frames: 2e6
    validation: {episodes: 300, every: 300}
grid:
  domain.task:
    - 8x8-2p-2f-c
    - 8x8-2p-2f-2s-c
    - 10x10-3p-3f
    - 10x10-3p-3f-2s
    - 15x15-3p-5f
    - 15x15-4p-3f
    - 15x15-4p-5f
