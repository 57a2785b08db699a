# Six UAVs, three at a time, must finish two POIs each of A, B and C in order.
domain:
  id: rover
  steps: 70
  agents:
    uav: {count: 6}
  pois:
    A: {count: 2, coupling: {uav: 3}}
    B: {count: 2, coupling: {uav: 3}, after: [A]}
    C: {count: 2, coupling: {uav: 3}, after: [B]}
  reward: all_or_nothing
method:
  id: hierarchical
budget:
  frames: 5e6
