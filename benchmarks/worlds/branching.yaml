# Five POI types that wait for each other as a tree, listed out of order.
extends: rover_2uav
domain:
  steps: 90
  agents: {uav: {count: 3}}
  pois:
    last: {count: 1, coupling: {uav: 3}, after: [left, right]}
    left: {count: 1, coupling: {uav: 2}, after: [first]}
    spare: {count: 1, coupling: {uav: 1}}
    first: {count: 1, coupling: {uav: 2}}
    right: {count: 1, coupling: {uav: 3}, after: [first]}
budget:
  frames: 5e6
