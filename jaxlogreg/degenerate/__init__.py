"""Aliasing and separation: one verdict for every route."""
