"""The Fisher information and the likelihood of an experiment."""
