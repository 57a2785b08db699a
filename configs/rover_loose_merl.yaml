# MERL on a loosely coupled world: three UAVs, and three POIs that need one each.
domain:
  id: rover
  agents:
    uav: {count: 3}
  pois:
    A: {count: 3, coupling: {uav: 1}}
  reward: fraction
method:
  id: merl
  learner:
    dense_rewards: {go_to_A: 0.1}
budget:
  frames: 1e6
