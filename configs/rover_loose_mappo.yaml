# MAPPO on a loosely coupled world: three UAVs, and three POIs that need one each.
domain:
  id: rover
  agents:
    uav: {count: 3}
  pois:
    A: {count: 3, coupling: {uav: 1}}
  reward: fraction
method:
  id: mappo
  envs: 64
  steps: 32
  epochs: 4
  batch: 1024
  gamma: 0.9
  entropy: 0
  rate: 1e-3
  dense_rewards: {go_to_A: 0.1}
budget:
  frames: 3e5
