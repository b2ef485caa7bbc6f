"""Covariances, intervals and tests."""
