"""Designs of input sequences, for models with states."""
