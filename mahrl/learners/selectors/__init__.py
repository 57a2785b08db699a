"""The upper level of the hierarchy, where gradients train it."""
