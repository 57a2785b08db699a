# Two UAVs must reach A, B, C and D together, in that order.
domain:
  id: rover
  steps: 70
  agents:
    uav: {count: 2}
  pois:
    A: {count: 1, coupling: {uav: 2}}
    B: {count: 1, coupling: {uav: 2}, after: [A]}
    C: {count: 1, coupling: {uav: 2}, after: [B]}
    D: {count: 1, coupling: {uav: 2}, after: [C]}
  reward: all_or_nothing
method:
  id: hierarchical
budget:
  frames: 5e6
