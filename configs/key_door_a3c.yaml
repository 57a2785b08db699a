# A3C in the key-door maze: the base of the studies on demonstrations and on LiDER.
domain:
  id: key_door
method:
  id: a3c
  gamma: 0.95
budget:
  frames: 3e5
