"""The lower level of the hierarchy."""
