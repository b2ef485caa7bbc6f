"""The entry points of the host layer."""
