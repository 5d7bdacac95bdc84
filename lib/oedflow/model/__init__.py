"""From formulas to derivatives and compiled functions; simulation."""
