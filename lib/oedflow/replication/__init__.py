"""The computations that only the input-design paper needs."""
