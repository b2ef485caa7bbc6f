"""What fits return: models, batches of them, and the model file."""

# Unpickling enters here. As in `public`, these come first and whole, for other threads' sake.
import jax  # noqa: F401

import jaxlogreg.families  # noqa: F401
