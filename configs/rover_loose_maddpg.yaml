# MADDPG on a loosely coupled world: three UAVs, and three POIs that need one each.
domain:
  id: rover
  agents:
    uav: {count: 3}
  pois:
    A: {count: 3, coupling: {uav: 1}}
  reward: fraction
method:
  id: maddpg
  envs: 32
  steps: 16
  gamma: 0.9
  updates_per_frame: 0.01
  dense_rewards: {go_to_A: 0.1}
budget:
  frames: 3e5
