"""The Fisher information of an experiment, and the criteria that rank it."""
