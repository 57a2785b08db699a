domain:
  id: recall.py:Recall
method:
  id: ppo
  network:
    id: gru          # or lstm; a dense one can only guess
    units: 32
  hidden: [32]
  envs: 16
  steps: 18
  epochs: 4
  rate: 3e-3
budget:
  frames: 3e4
validation:
  episodes: 30
