# What each level of the hierarchical method is worth, on a chain of four POIs.
base: rover_chain4
set: {budget.frames: 3e6}
seeds: 5
variants:
  full: {}
  dqn: {method.selector: dqn}
  random_selectors: {method.selector: random}
  random_skills: {method.skills.learner: random}
  flat: {method.id: ccea, method.population_per: type, method.hidden: [16], method.episodes: 6}
