"""Gaussian process optimisation over families of random inputs."""
