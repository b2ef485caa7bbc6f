"""The cost that a family's loss and a penalty make up, and the sums over rows behind it."""
