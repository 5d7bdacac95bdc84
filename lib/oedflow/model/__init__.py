"""A compiled model, beliefs about its parameters, and the causes of its failures."""
