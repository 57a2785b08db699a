# TD3 for three UAVs, one with its own keys. First samples give the bounds and pretrain the critics.
domain:
  id: rover
  agents:
    uav: {count: 3}
  pois:
    A: {count: 3, coupling: {uav: 1}}
  reward: fraction
method:
  id: td3
  envs: 32
  steps: 16
  gamma: 0.9
  updates_per_frame: 0.01
  dense_rewards: {go_to_A: 0.1}
  warmup: 1e4
  critic_pretraining: 200
  bounds: {observations: samples}
  agents:
    uav_2:
      hidden: [32]
      noise: 0.1
      buffer: 5e4
      bounds: {actions: [-0.7, 0.7]}
budget:
  frames: 3e5
