# Each episode draws an order of four POIs, and the UAVs must read a signal to know which is due.
domain:
  id: rover
  steps: 60
  agents:
    uav: {count: 2}
  pois:
    A: &poi {count: 1, coupling: {uav: 2}}
    B: *poi
    C: *poi
    D: *poi
  order: drawn
  sensor: {due: true}
  reward: fraction
method:
  id: hierarchical
budget:
  frames: 1e7
