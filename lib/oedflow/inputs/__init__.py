"""Admissible inputs, input families and the usual test signals."""
