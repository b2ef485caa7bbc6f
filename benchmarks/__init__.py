"""Times jaxlogreg beside its peers at equal accuracy. See docs/benchmarks.md."""
