"""What only the two replications need."""
