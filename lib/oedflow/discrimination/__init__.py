"""Criterion T: designs on which a model's rivals fit it worst (Atkinson and Fedorov, 1975)."""
