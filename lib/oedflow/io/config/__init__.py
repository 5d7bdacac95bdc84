"""The schema of a whole config, and reading it."""
