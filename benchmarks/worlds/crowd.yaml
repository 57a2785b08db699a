# Ten UAVs, six at a time: a team that splits in half is stuck.
extends: rover_2uav
domain:
  steps: 90
  reward: fraction
  agents: {uav: {count: 10}}
  pois:
    A: {count: 3, coupling: {uav: 6}}
    B: {count: 2, coupling: {uav: 6}, after: [A]}
budget:
  frames: 4e6
