"""A small maze with a sparse reward."""
