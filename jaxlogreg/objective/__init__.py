"""Losses, penalties and the cost that they make up."""
