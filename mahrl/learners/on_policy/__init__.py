"""Actor-critics that learn from their latest steps."""
