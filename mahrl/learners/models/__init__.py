"""Learned models that serve another learner, and never act."""
