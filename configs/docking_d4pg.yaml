# D4PG learns guidance under kinematics, and docks with a spinning target under dynamics.
domain:
  id: docking
method:
  id: d4pg
  envs: 16
  steps: 8
  gamma: 0.95
  noise: {start: 0.67, floor: 0.05}
  lowest_return: -60
  highest_return: 60
  updates_per_frame: 0.04
  buffer: 5e5
  warmup: 1e4
budget:
  frames: 5e5
test:
  domain: {motion: dynamics}
