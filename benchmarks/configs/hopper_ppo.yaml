# PPO on Hopper, with the method's defaults. It needs: pip install mujoco
domain:
  id: gymnasium:Hopper-v4
method:
  id: ppo
budget:
  frames: 1e6
validation:
  episodes: 4
test:
  episodes: 20
  interval_episodes: 2
