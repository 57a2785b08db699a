# PPO on Atari's Pong, without sticky actions, as its scores were published. It needs the extra
# `atari`. With many cores and a GPU, add `device=cuda`.
domain:
  id: atari
  game: pong
  sticky: 0
method:
  id: ppo
  convolutions: nature
  hidden: [512]
  reward_mode: sign
  envs: 32
  steps: 64
  epochs: 4
  batch: 256
  clip: 0.1
  rate: {start: 5e-4}
budget:
  frames: 4e6
validation:
  episodes: 8
  every: 100
test:
  episodes: 30
  interval_episodes: 2
  every: 1e6
