# A fractal network wires every zone to the plant, on maps of any size.
domain:
  id: power_puzzle
method:
  id: a2c
  network: {id: fractal, levels: 3, drop_path: mixed}
  envs: 16
  steps: 8
  gamma: 0.9
  gae_lambda: 0.8
  rate: {start: 2e-3}
budget:
  frames: 4e5
