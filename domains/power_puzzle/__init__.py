"""Wiring zones to a power plant."""
