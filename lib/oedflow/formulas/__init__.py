"""A model's formulas as a graph of operations: their derivatives, rounding errors, kinks and jumps."""
