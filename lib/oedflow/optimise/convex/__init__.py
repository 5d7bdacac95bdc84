"""Optimal weights on any information atoms, with a bound, and their rounding to whole runs."""
