# Uses of 20 scripted demonstrations, for one UAV that is paid only when it has reached A and then B.
base: rover_2uav
set:
  domain.agents.uav.count: 1
  domain.pois:
    A: {count: 1, coupling: {uav: 1}}
    B: {count: 1, coupling: {uav: 1}, after: [A]}
  method: {id: a3c, gamma: 0.95}
  budget.frames: 2e5
  validation: {episodes: 20, every: 30}
seeds: 10
variants:
  plain: {}
  transfer:
    method: {demonstrations: &script {source: script}, pretraining: true, transfer: true}
  transfer_with_values:
    method: {demonstrations: *script, pretraining: {loss: actions_and_value}, transfer: true}
  transfer_frozen:
    method: {demonstrations: *script, pretraining: true, transfer: {freeze: dense1}}
  advice:
    method: {demonstrations: *script, pretraining: true, advice: true}
  shaping:
    method: {demonstrations: *script, pretraining: true, shaping: true}
  demo_actors:
    method: {demonstrations: *script, demo_actors: {until: 1e5, actors: 4}}
