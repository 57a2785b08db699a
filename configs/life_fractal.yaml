# A fractal network keeps Life populous.
domain:
  id: life
method:
  id: a2c
  network: {id: fractal, levels: 2}
  envs: 16
  steps: 8
  gamma: 0.8
  gae_lambda: 0.5
  normalise_rewards: returns
  rate: {start: 2e-3}
budget:
  frames: 3e5
