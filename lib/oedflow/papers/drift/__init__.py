"""Beyond both papers: learning a dynamic model's error from one experiment, and designing the next one for it."""
