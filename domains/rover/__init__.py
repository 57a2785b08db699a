"""UAVs and trucks that complete points of interest together."""
