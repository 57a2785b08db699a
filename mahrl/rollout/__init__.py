"""Jobs, the rollout that plays them and the executors that spread them."""
