# MERL on HalfCheetah, with an agent for each leg. It needs: pip install gymnasium-robotics
extends: cheetah_matd3.yaml
method:
  id: merl
  hidden: [128, 128]
  population: 4
  episodes: 1
  sync_period: 1
  learner:
    gamma: 0.99
    buffer: 1e6
    batch: 128
    n_step: 3
    updates_per_frame: 0.15
validation:
  every: 8
