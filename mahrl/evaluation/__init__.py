"""Uses of a trained team: scoring it in changed worlds, tracing it and exporting it."""
