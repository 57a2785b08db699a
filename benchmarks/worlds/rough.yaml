# Bearings in the body's frame, noise, and a coupling that must be held.
extends: rover_2uav
domain:
  steps: 90
  frame: body
  hold: 3
  action_noise: 0.2
  sensor: {noise: 0.02}
  agents: {uav: {count: 3}}
  pois:
    A: {count: 1, coupling: {uav: 3}}
    B: {count: 2, coupling: {uav: 2}, after: [A]}
budget:
  frames: 3e6
