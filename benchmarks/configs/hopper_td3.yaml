# TD3 on Hopper. It needs: pip install mujoco
extends: hopper_ppo.yaml
method:
  id: td3
  hidden: [128, 128]
  envs: 4
  warmup: 1e4
  buffer: 1e6
  n_step: 3
  updates_per_frame: 0.25
