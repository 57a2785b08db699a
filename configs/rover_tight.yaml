# Eight UAVs and four POIs that need four each: a team that splits three ways is stuck.
domain:
  id: rover
  steps: 50
  agents:
    uav: {count: 8}
  pois:
    A: {count: 4, coupling: {uav: 4}}
  reward: fraction
method:
  id: hierarchical
budget:
  frames: 2e6
