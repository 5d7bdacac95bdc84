"""Designs for models without states."""
