# MAPPO on MPE's simple_spread: three agents must cover three landmarks. It needs mpe2.
domain:
  id: pettingzoo:mpe/simple_spread-v4
method:
  id: mappo
  envs: 32
  steps: 25
  epochs: 10
  batch: 600
  gamma: 0.9
  rate: {start: 2e-3}
  entropy: 0.01
  normalise_observations: true
  normalise_rewards: true
budget:
  frames: 4e5
validation:
  episodes: 100
  every: 50
