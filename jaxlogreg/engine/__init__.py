"""Whole jobs: a problem from its plan to its verdict, batches of them, and paths."""
