# PPO with and without curiosity, in a maze whose first reward random play almost never finds.
base: key_door_a3c
set:
  domain:
    maze:
      - "S....#.......#....."
      - "S....#.......#....."
      - "S............#....."
      - ".....#.......D....."
      - "######.......#....."
      - ".....#.......####.#"
      - ".....####.####....."
      - ".............#....."
      - "K....#.......#T...."
    steps: 120
  method: {id: ppo, envs: 32, steps: 64, epochs: 4, batch: 512, entropy: 0.01, rate: 1e-3}
  budget.frames: 1e6
seeds: 5
variants:
  plain: {}
  curiosity: {method.curiosity: true}
