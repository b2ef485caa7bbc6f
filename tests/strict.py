"""The settings under which a user's own JAX program may call ours."""

import contextlib

import jax


@contextlib.contextmanager
def strict_modes():
    with (
        jax.debug_nans(True),
        jax.numpy_dtype_promotion("strict"),
        jax.numpy_rank_promotion("raise"),
    ):
        yield
