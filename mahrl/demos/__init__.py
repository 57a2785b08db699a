"""Demonstrations: recording, storing and listing them."""
