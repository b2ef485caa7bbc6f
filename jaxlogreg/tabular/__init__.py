"""Data frames, formulas and files, turned into matrices."""
