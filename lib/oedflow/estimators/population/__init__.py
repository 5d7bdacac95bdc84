"""Models whose parameters vary between individuals: subjects, units or days, each of which is one experiment."""
