# Hierarchy against flat evolution, as each POI needs more of the eight UAVs.
base: rover_tight
set: {budget.frames: 1e6}
seeds: 5
variants:
  full: {}
  flat: {method.id: ccea, method.population_per: type, method.hidden: [16], method.episodes: 6}
grid:
  domain.pois.A.coupling.uav: [2, 4, 6]
