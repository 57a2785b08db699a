"""Studies: many runs that differ in chosen keys and in their seeds."""
