"""What a user may write, and reading their tables."""
