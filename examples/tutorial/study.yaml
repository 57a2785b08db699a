base: rescue.yaml
seeds: 5
variants:
  hierarchical: {}
  flat: {method.id: ccea}
grid:
  domain.radius: [1, 2]
worlds:
  noisy: {action_noise: 0.3}
