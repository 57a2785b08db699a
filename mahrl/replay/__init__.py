"""Stores of past transitions."""
