# Sixty UAVs must form groups of four, for twenty POIs of type A and then twenty of type B.
domain:
  id: rover
  size: 60
  steps: 150
  agents:
    uav: {count: 60}
  pois:
    A: {count: 20, coupling: {uav: 4}}
    B: {count: 20, coupling: {uav: 4}, after: [A]}
  reward: fraction
method:
  id: hierarchical
budget:
  frames: 2e6
