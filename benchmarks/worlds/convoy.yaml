# Three agent types, two of them slow and short-sighted.
extends: rover_2uav
domain:
  steps: 140
  reward: fraction
  agents:
    scout: {count: 1}
    truck: {count: 2, speed: 0.7, poi_range: 4}
    medic: {count: 1, speed: 0.8, poi_range: 2}
  pois:
    fire: {count: 2, coupling: {truck: 2}}
    victim: {count: 2, value: 3, coupling: {scout: 1, medic: 1}, after: [fire]}
budget:
  frames: 8e6
