# PPO swings the acrobot up.
domain:
  id: gymnasium:Acrobot-v1
method:
  id: ppo
  envs: 16
  steps: 128
  epochs: 6
  entropy: {start: 0.05}    # keeps it exploring until a first swing succeeds
  rate: {start: 1e-3}
budget:
  frames: 2e5
