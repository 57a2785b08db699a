"""The worlds that agents act in. None imports torch."""
