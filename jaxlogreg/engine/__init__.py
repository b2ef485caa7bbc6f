"""From arrays on the host to an optimum: memory layout, threads, precision and method."""
