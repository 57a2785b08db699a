"""Tables and figures from finished runs. Nothing that a run names is imported."""
