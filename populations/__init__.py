"""Populations, their variation and the forming of teams. None imports torch."""
