# A model learns docking's dynamics and rewards from random actions, with the target still.
domain:
  id: docking
  spin: false
method:
  id: random
  episodes: 8
  forward_model:
    rate: {start: 2e-3}
    huber: 0.02   # or the rare steps in which the angle wraps would swamp the rest
budget:
  frames: 3e5
validation:
  episodes: 1
