"""Searching for the most informative experiment."""
