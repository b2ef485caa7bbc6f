"""How X is stored, and sums over blocks of its rows."""
