"""How X is stored: four products, by BLAS, SciPy or XLA."""
