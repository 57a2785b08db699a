# Eight sectors of density readings, and half the radius.
extends: rover_2uav
domain:
  steps: 90
  radius: 1
  reward: fraction
  sensor: {sectors: 8, model: density}
  agents: {uav: {count: 4}}
  pois:
    A: {count: 3, coupling: {uav: 2}}
    B: {count: 1, coupling: {uav: 4}, after: [A]}
budget:
  frames: 3e6
