# Three pairs of UAVs must each take a different POI, as there is no time to visit them in turn.
domain:
  id: rover
  size: 30
  steps: 22
  agents:
    uav: {count: 6}
  pois:
    A: &poi {count: 1, coupling: {uav: 2}}
    B: *poi
    C: *poi
  reward: fraction
method:
  id: hierarchical
budget:
  frames: 3e6
