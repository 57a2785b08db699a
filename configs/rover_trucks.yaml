# Two UAVs must lead four short-sighted trucks to two POIs each of A, B and C.
domain:
  id: rover
  steps: 120
  agents:
    uav: {count: 2}
    truck: {count: 4, poi_range: 3}
  pois:
    A: {count: 2, coupling: {uav: 1, truck: 3}}
    B: {count: 2, coupling: {uav: 1, truck: 3}, after: [A]}
    C: {count: 2, coupling: {uav: 1, truck: 3}, after: [B]}
  reward: fraction
method:
  id: hierarchical
budget:
  frames: 1e7
