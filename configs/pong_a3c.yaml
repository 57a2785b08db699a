# A3C on Atari's Pong, with the paper's settings. It needs the extra `atari`, and hours.
domain:
  id: atari
  game: pong
method:
  id: a3c
  convolutions: nature
  hidden: [512]
  reward_mode: sign
  rate: {start: 7e-4}
  gradient_norm: 0.5
budget:
  frames: 1e7
validation:
  episodes: 4
  every: 300
test:
  episodes: 30
  interval_episodes: 4
