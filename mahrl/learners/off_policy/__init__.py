"""Learners that draw on a replay buffer."""
