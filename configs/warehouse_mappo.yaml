# MAPPO in the multi-robot warehouse. These settings also serve tiny-4ag and small-4ag.
domain:
  id: warehouse
  task: tiny-2ag
method:
  id: mappo
  agent_id: true
  envs: 64
  steps: 64
  epochs: 2
  batch: 2048
  rate: {start: 2e-3}
budget:
  frames: 6e6
validation:
  episodes: 20
  every: 100
