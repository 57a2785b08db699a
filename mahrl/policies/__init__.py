"""Policies: parameters and observations in, actions out. None imports torch."""
