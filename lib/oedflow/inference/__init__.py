"""Fitting, and checking a design by simulated fits."""
