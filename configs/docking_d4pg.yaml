# D4PG learns guidance under kinematics, and docks with a spinning target under dynamics.
domain:
  id: docking
method:
  id: d4pg
  envs: 16
  steps: 8
  gamma: 0.7
  n_step: 1       # longer returns would carry the cost of exploration noise near the goal
  lowest_return: -6
  highest_return: 4
  actor_rate: {start: 1e-3}
  critic_rate: {start: 2e-3}
  normalise_observations: true
  batch: 128
  updates_per_frame: 0.05
  buffer: 3e5
  warmup: 1e4
budget:
  frames: 3e5
validation:
  episodes: 4
test:
  domain: {motion: dynamics}
