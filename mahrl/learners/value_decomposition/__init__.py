"""Q-learning for a team, whose value is a mix of its agents' values."""
