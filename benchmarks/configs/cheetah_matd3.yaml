# MATD3 on HalfCheetah, with an agent for each leg. It needs: pip install gymnasium-robotics
domain:
  id: gymnasium_robotics.envs.multiagent_mujoco.mamujoco_v1:parallel_env
  scenario: HalfCheetah
  agent_conf: 2x3
method:
  id: matd3
  hidden: [128, 128]
  shared_by: agent
  envs: 4
  warmup: 1e4
  buffer: 1e6
  batch: 128
  n_step: 3
  updates_per_frame: 0.15
budget:
  frames: 1e6
validation:
  episodes: 2
  every: 300
test:
  episodes: 10
  interval_episodes: 1
