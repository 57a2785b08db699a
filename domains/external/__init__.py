"""Any PettingZoo or Gymnasium environment as a domain."""
