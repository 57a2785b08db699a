# Co-evolution on a loosely coupled world: three UAVs, and three POIs that need one each.
domain:
  id: rover
  agents:
    uav: {count: 3}
  pois:
    A: {count: 3, coupling: {uav: 1}}
  reward: fraction
method:
  id: ccea
budget:
  frames: 3e6
