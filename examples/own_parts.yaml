extends: rover_loose_ccea
method:
  network: own_parts.py:Residual
  variation: {id: own_parts.py:Gaussian, scale: 0.05}
  formation: own_parts.py:Neighbours
  credit: {id: own_parts.py:Blend, own: 0.25}
