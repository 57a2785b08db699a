# MAPPO on MPE's simple_spread: three agents must cover three landmarks. It needs mpe2.
domain:
  id: pettingzoo:mpe/simple_spread-v4
method:
  id: mappo
  envs: 160
  steps: 25
  batch: 1200
  gamma: 0.9
  gae_lambda: 0.6
  clip: 0.3
  rate: {start: 3e-3}
budget:
  frames: 6e5
validation:
  episodes: 100
  every: 25
