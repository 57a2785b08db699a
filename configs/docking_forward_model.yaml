# A model learns docking's dynamics and rewards from random actions, with the target still.
domain:
  id: docking
  spin: false
method:
  id: random
  episodes: 8
  forward_model:
    hidden: [32, 32]
    rate: {start: 1e-2, kind: square}
    batch: 2048   # the rare steps in which the angle wraps would swamp a small one
    buffer: 1.5e6
budget:
  frames: 1.5e6
validation:
  episodes: 1
