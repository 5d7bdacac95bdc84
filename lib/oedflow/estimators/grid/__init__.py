"""A point-mass filter, for one noisy state."""
