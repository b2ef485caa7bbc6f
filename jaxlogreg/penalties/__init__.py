"""Ridge, L1, bounds and Firth's penalty: each a value, and a step or a constraint."""
