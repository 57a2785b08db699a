# A larger, oblong map.
extends: rover_2uav
domain:
  size: [36, 24]
  steps: 130
  agents: {uav: {count: 4}}
  pois:
    A: {count: 2, coupling: {uav: 3}}
    B: {count: 2, coupling: {uav: 3}, after: [A]}
budget:
  frames: 3e6
