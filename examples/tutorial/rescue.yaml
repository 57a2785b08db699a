# UAVs must put out the fires in pairs. Then a UAV and a truck together must reach the survivor.
domain:
  id: rover
  steps: 70
  agents:
    uav: {count: 3}
    truck: {count: 1, poi_range: 3}
  pois:
    fire: {count: 2, coupling: {uav: 2}}
    survivor: {count: 1, coupling: {uav: 1, truck: 1}, after: [fire]}
  reward: fraction
method:
  id: hierarchical
budget:
  frames: 2e6
