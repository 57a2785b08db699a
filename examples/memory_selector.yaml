extends: rover_tight
method:
  selector:
    id: memory_selector.py:Remembering
    decay: 0.9
