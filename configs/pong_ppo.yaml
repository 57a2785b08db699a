# PPO on Atari's Pong, without sticky actions, as its scores were published. It needs the extra `atari`.
domain:
  id: atari
  game: pong
  sticky: 0
method:
  id: ppo
  convolutions: nips
  hidden: [256]
  normalise_observations: elementwise  # the background then vanishes, and the ball stands out
  reward_mode: sign
  envs: 16
  steps: 64
  epochs: 3
  batch: 256
  gae_lambda: 0.9
  rate: {start: 7e-4, floor: 5e-5}
budget:
  frames: 1.2e6
  score: 19.5
validation:
  episodes: 3
  every: 200
test:
  episodes: 30
  interval_episodes: 1
  every: 3e5
