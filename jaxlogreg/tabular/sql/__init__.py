"""An encoder and its coefficients as SQL."""
