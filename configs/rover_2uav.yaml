# Two UAVs must reach A together, then B. Only finishing both is rewarded.
seed: 1
domain:
  id: rover
  size: 20
  steps: 70
  agents:
    uav: {count: 2}
  pois:
    A: {count: 1, coupling: {uav: 2}}
    B: {count: 1, coupling: {uav: 2}, after: [A]}
  reward: all_or_nothing
method:
  id: hierarchical
budget:
  frames: 1e6
