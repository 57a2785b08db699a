"""Learning from demonstrations, from a teacher, and from past successes."""
