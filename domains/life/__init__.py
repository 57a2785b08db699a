"""Conway's Life, with one cell of interference in each step."""
