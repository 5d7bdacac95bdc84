"""Keeping the results folder current, and the user's edits to it safe."""
