domain:
  id: recall.py:Recall
method:
  id: ppo
  memory: gru        # or lstm; with none it can only guess
  memory_size: 32
  hidden: [32]
  envs: 16
  steps: 18
  epochs: 4
  rate: 3e-3
budget:
  frames: 3e4
validation:
  episodes: 30
