"""Particle filters that carry their own score, for any model."""
