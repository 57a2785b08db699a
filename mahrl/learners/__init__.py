"""Gradient learners."""
