"""What fits return: models, batches of them, and the model file."""
