"""Three tasks of the multi-agent particle environment, MPE."""
