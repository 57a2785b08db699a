# Twelve UAVs, six at a time, must finish three POIs each of A to D in order.
domain:
  id: rover
  steps: 120
  agents:
    uav: {count: 12}
  pois:
    A: {count: 3, coupling: {uav: 6}}
    B: {count: 3, coupling: {uav: 6}, after: [A]}
    C: {count: 3, coupling: {uav: 6}, after: [B]}
    D: {count: 3, coupling: {uav: 6}, after: [C]}
  reward: fraction
method:
  id: hierarchical
budget:
  frames: 1e7
