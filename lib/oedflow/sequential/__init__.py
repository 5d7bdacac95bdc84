"""Choosing the next run, and the study that compares the rules."""
