"""Methods: each wires a policy, optimizers and a plan of episodes together."""
