# Self-imitation and LiDER, in a maze whose exit pays 1 at once and whose treasure pays 7 in all.
base: key_door_a3c
set:
  domain:
    maze:
      - "E.....#....."
      - "..S...#....."
      - "......#....."
      - "......D....."
      - "####.##....."
      - "......#....."
      - "K.....#....T"
    steps: 100
    slip: 0.1
  method.gamma: 0.99
  budget.frames: 4e5
seeds: 10
variants:
  plain: {}
  sil: {method.self_imitation: true}
  lider: {method: {self_imitation: true, refresh: true}}
  add_all: {method: {self_imitation: true, refresh: {keep: all}}}
  one_buffer: {method: {self_imitation: true, refresh: {buffers: one}}}
  sample_r: {method: {self_imitation: true, refresh: {buffers: refreshed_only}}}
  by_clone:
    method:
      self_imitation: true
      refresh: {by: teacher}
      demonstrations: {source: script, episodes: 5}
      pretraining: {updates: 500}
