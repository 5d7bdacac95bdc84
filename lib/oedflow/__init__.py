"""Optimal experiment design for dynamic and regression models."""
