# LiDER on Atari's Ms. Pac-Man: A3C, self-imitation and a refresher. It needs `atari`, and a day.
extends: pong_a3c
domain:
  game: ms_pacman
method:
  envs: 15
  reward_mode: raw
  transformed_bellman: true
  reward_bonus: 2
  self_imitation: true
  refresh: {episodes: 2}
budget:
  frames: 5e7
