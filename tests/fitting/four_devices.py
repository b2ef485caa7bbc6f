"""Checks that `test_distributed` runs in a process with four CPU devices."""

import math
import re
from unittest import mock

import jax
import numpy as np
import pytest
from jax.sharding import AxisType, NamedSharding, PartitionSpec

import jaxlogreg as jlr
from jaxlogreg.backend import default_rules
from jaxlogreg.planning.hardware import current
from jaxlogreg.routes import compiled
from jaxlogreg.rows import programs
from tests.reference import derivatives, optimum, simulate

X, y = simulate(1000, 3)
THETA = optimum(X, y)
COLLECTIVE = r"= (.*) (all-reduce|all-gather|all-to-all|collective-permute)(?:-start)?\("


def sharded(kind, *arrays, devices=None):
    devices = devices or jax.devices()
    mesh = jax.make_mesh((len(devices),), ("data",), (kind,), devices=devices)
    with jax.enable_x64(True):
        return jax.device_put(arrays, NamedSharding(mesh, PartitionSpec("data")))


def assert_only_sums_cross(program):
    """Nothing larger than a Hessian moves, and no device holds all rows."""
    text = program.compile().as_text()
    crossing = re.findall(COLLECTIVE, text)
    assert any(kind == "all-reduce" for _, kind in crossing)
    for shapes, _ in crossing:
        for shape in re.findall(r"\[([\d,]+)\]", shapes):
            assert math.prod(map(int, shape.split(","))) <= len(THETA) ** 2, shapes
    assert re.search(r"\[250,3\]", text)
    assert not re.search(r"\[(\d+,)*1000[,\]]", text)


def fit():
    """The test of two processes has a mesh of the other kind."""
    errors, kind = np.sqrt(np.diag(np.linalg.inv(derivatives(THETA, X, y)[2]))), AxisType.Explicit
    with mock.patch.object(compiled, "run_compiled", wraps=compiled.run_compiled) as run:
        model = jlr.fit(*sharded(kind, X, y))
    np.testing.assert_allclose(model.theta, THETA, atol=1e-7)
    np.testing.assert_allclose(model.table()["std_error"], errors, rtol=1e-6)
    # The very program that ran, whose text needs no second compilation.
    leaves, structure = jax.tree.flatten(run.call_args.args[1:])
    shapes = tuple(getattr(leaf, "shape", ()) for leaf in leaves)
    with jax.enable_x64(True), default_rules():
        program = programs._program(compiled.whole_fit, structure, shapes)
        assert_only_sums_cross(program.lower(*leaves))
    with pytest.raises(ValueError, match="row 700, column 0"):
        jlr.fit(*sharded(kind, np.where(np.arange(1000)[:, None] == 700, np.nan, X), y))


@jax.enable_x64(True)
def solve():
    theta_of = jax.jit(lambda X, y: jlr.solve(X, y).theta)
    data = sharded(AxisType.Explicit, X, y)
    assert_only_sums_cross(theta_of.lower(*data))
    np.testing.assert_allclose(theta_of(*data), THETA, atol=1e-7)
    # `solve` makes explicit axes automatic, so from here on the compiler has the same to do.
    assert theta_of.lower(*sharded(AxisType.Auto, X, y)).out_info.shape == THETA.shape


def fit_many():
    """Each device compiles its own program. Two show the split, and neither is the default."""
    used, run, holders = set(), compiled.run_compiled, jax.devices()[2:]
    stack, labels = X.reshape(8, 125, 3), y.reshape(8, 125)
    with mock.patch.object(
        compiled, "run_compiled", lambda *arguments: used.add(current().device) or run(*arguments)
    ):
        models = jlr.fit_many(*sharded(AxisType.Explicit, stack, labels, devices=holders))
    np.testing.assert_allclose(
        models.theta, list(map(optimum, stack, labels, strict=True)), atol=1e-6
    )
    assert used == set(holders)
    places = [7, 0, 4, 1]
    losses = [derivatives(models.theta[i], stack[i], labels[i])[0] for i in places]
    np.testing.assert_allclose(models[places].log_likelihood, np.negative(losses))


if __name__ == "__main__":
    fit()
    solve()
    fit_many()
