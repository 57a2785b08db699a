# Two UAVs must visit eight POIs in little time, and so take the nearest first.
domain:
  id: rover
  steps: 48
  agents:
    uav: {count: 2}
  pois:
    A: &poi {count: 1, coupling: {uav: 2}}
    B: *poi
    C: *poi
    D: *poi
    E: *poi
    F: *poi
    G: *poi
    H: *poi
  reward: fraction
method:
  id: hierarchical
budget:
  frames: 1e7
