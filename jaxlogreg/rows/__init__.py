"""How blocks of rows are added up: in memory, over threads, on devices, or from a stream."""
