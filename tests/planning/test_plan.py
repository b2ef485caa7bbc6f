import numpy as np
import optax
import pytest

import jaxlogreg as jlr
from jaxlogreg.planning.costs import Shape
from jaxlogreg.planning.plan import Job, Options, needs_device, plan_for
from tests.reference import simulate

SMALL, TALL = Job(Shape(200, 5, 5)), Job(Shape(10**6, 50, 50))
LONG = Options("gd", max_iter=10**6, learning_rate=0.1)


@pytest.mark.parametrize(
    ("job", "options", "on_accelerator", "route"),
    [
        (SMALL, Options(), False, "direct"),
        (TALL, Options(), False, "direct"),
        (TALL, Options(), True, "compiled"),
        (TALL, Options(compile=False), True, "direct"),
        (SMALL, Options(compile=True), False, "compiled"),
        (SMALL, Options(optax.adam(0.1)), False, "compiled"),
        (SMALL, LONG, False, "compiled"),
        (TALL, LONG, False, "direct"),
        (TALL._replace(place="device"), Options(), False, "compiled"),
        (TALL._replace(place="stream"), Options(compile=True), True, "stream"),
    ],
)
def test_the_route(job, options, on_accelerator, route):
    assert plan_for(job, options, on_accelerator).route == route


def test_only_long_or_compiled_jobs_turn_to_the_default_device():
    stacked = SMALL._replace(is_stacked=True)
    assert not needs_device(TALL, Options())
    assert not needs_device(stacked.with_models(10**4), Options())
    assert needs_device(stacked.with_models(10**7), Options())
    assert needs_device(TALL.with_models(500), Options())
    assert needs_device(SMALL, Options(compile=True))
    assert needs_device(SMALL._replace(place="device"), Options())


def test_without_a_penalty_the_metric_is_exact_at_any_size():
    rng = np.random.default_rng(0)
    for n_rows, n_columns, n_outputs, n_models in np.exp(rng.random((300, 4)) * [16, 6, 2, 5]):
        shape = Shape(int(n_rows), int(n_columns), n_columns, int(n_outputs), int(n_models))
        assert (
            plan_for(Job(shape, int(n_models), may_diverge=True), Options(), False).metric
            == "exact"
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"compile": "yes"}, "compile must be"),
        ({"compile": False, "solver": optax.sgd(1)}, "optax"),
    ],
)
def test_a_route_that_cannot_be_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        jlr.fit(*simulate(), **options)
