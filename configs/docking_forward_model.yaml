# A model learns docking's dynamics and rewards from random actions, with the target still.
domain:
  id: docking
  spin: false
method:
  id: random
  episodes: 8
  forward_model:
    rate: {start: 2e-3}
    updates_per_frame: 0.05
    buffer: 3e5
budget:
  frames: 3e5
validation:
  episodes: 1
