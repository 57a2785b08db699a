# rover_2uav at MADyS's own settings. It is very slow: 100,000 skill updates a generation.
extends: rover_2uav
domain:
  skill_reward: proximity
method:
  population: 40
  population_per: agent
  episodes: 10
  rematches: 0
  hidden: [256, 256]
  fitness: max
  favour_spent: false
  selection: {elites: 0.4, extinction: 0.005, extinction_magnitude: 0.5}
  variation:
    crossover: 0.1
    mutation: 0.9
    mutated_share: 0.05
    mutation_scale: 0.1
    output_shift: 0
    clamp: 1e6
  selector:
    id: evolved
    compass: false
    pooled: false
    time_feature: false
    # With DQN as well, the settings are:
    # id: both
    # batch: 256
    # buffer: 10000
    # rate: 1e-4
    # target_every: 2000
    # epsilon: {start: 1, kind: geometric, temperature: 0.995, floor: 0.01}
    # sync_period: 2
  skills:
    learner: td3
    hidden: [256, 256]
    focused: false
    batch: 512
    buffer: 50000
    gamma: 0.5
    tau: 0.001
    actor_rate: 5e-5
    critic_rate: 1e-5
    target_noise: 0.2
    target_noise_clip: 0.4
    actor_every: 2
    saturation_penalty: 0
    first_updates: 0
    updates_per_frame: 0.6
    reward_scale: 10
    freeze_after: 1e6
budget:
  frames: 5e6
test:
  every: 140000        # five generations
