"""What fits return: models, batches of them, and the model file."""

# Unpickling enters here. As in `public`, this comes first and whole, for other threads' sake.
import jaxlogreg.families  # noqa: F401
