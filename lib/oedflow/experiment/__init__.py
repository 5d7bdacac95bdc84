"""Experiments, their schedules and simulations, and the spaces from which designs are chosen."""
