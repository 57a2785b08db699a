"""Small types that every part shares: arrays, spaces, seeds and schedules."""
