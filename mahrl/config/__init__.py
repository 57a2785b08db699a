"""Reading, layering and checking configs."""
