# Each episode draws a hidden order of three POIs, so the UAVs must remember which they have tried.
domain:
  id: rover
  steps: 80
  agents:
    uav: {count: 2}
  pois:
    A: &poi {count: 1, coupling: {uav: 2}}
    B: *poi
    C: *poi
  order: drawn
  reward: fraction
method:
  id: hierarchical
budget:
  frames: 3e7
