"""The accelerator's plans, on whatever device there is."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import sparse

import jaxlogreg as jlr
from jaxlogreg.inputs.arrays import from_dlpack
from jaxlogreg.planning import partition
from jaxlogreg.planning.costs import Shape
from jaxlogreg.planning.hardware import Hardware
from jaxlogreg.planning.plan import Job, Options, plan_for
from jaxlogreg.routes import compiled
from jaxlogreg.rows.devices import DeviceRows
from tests.host_waits import MOST_WAITS, counting_waits
from tests.reference import assert_at_optimum, loss_gradient, optimum, simulate

SMALL_CARD = Hardware(jax.devices()[0], memory=2**20)
X, y = simulate(5000, 3)
X = X.astype(np.float32)


@pytest.fixture
def programs(monkeypatch):
    """The arguments of each whole fit that is run."""
    calls, run_compiled = [], compiled.run_compiled

    def record(program, *arguments):
        calls.append(arguments)
        return run_compiled(program, *arguments)

    monkeypatch.setattr(compiled, "run_compiled", record)
    return calls


def lowered_for_cuda(arguments):
    """The program's text, which must neither call the host nor leave precision to the card."""
    leaves, tree = jax.tree.flatten(arguments)
    program = jax.jit(lambda *leaves: tuple(compiled.whole_fit(*tree.unflatten(leaves))))
    with jax.enable_x64(True):
        text = jax.export.export(program, platforms=["cuda"])(*leaves).mlir_module()
    products = [line for line in text.splitlines() if "stablehlo.dot_general" in line]
    assert products
    assert all("HIGHEST" in line for line in products if "f32" in line)
    assert "stablehlo.while" in text
    assert not any(word in text for word in ("callback", "outfeed", "stablehlo.send"))
    return text


def test_resident_rows_stay_in_their_buffer_and_dtype(programs):
    X, y = simulate(6000, 12)  # as in `test_grid`, which shares the program
    resident = jnp.asarray(X := X.astype(np.float32))
    model = jlr.fit(resident, jnp.asarray(y), device=SMALL_CARD)
    np.testing.assert_allclose(model.theta, optimum(X, y), atol=1e-7)
    (arguments,) = programs
    assert isinstance(arguments[0], DeviceRows)
    assert arguments[0].X is resident
    text = lowered_for_cuda(arguments)
    assert "6000x12xf32" in text
    assert "6000x12xf64" not in text
    np.testing.assert_allclose(
        model.table(cov="HC3")["std_error"], jlr.fit(X, y).table(cov="HC3")["std_error"], rtol=1e-6
    )


def test_resident_one_vs_all_with_weights_and_offsets(programs):
    labels, rng = simulate(5000, 3, n_classes=3)[1], np.random.default_rng(0)
    weights, offset = rng.random(5000), rng.normal(size=(5000, 3))
    options = {"weights": weights, "offset": offset, "alpha": 1.0, "multiclass": "ovr"}
    with counting_waits() as waits:
        model = jlr.fit(jnp.asarray(X), labels, device=SMALL_CARD, **options)
    assert waits.total() <= MOST_WAITS
    for k, theta in enumerate(model.theta):
        assert_at_optimum(theta, X, labels == k, alpha=1.0, weights=weights, offset=offset[:, k])
    lowered_for_cuda(programs[0])


def test_a_resident_softmax_lasso_meets_its_conditions():
    labels = simulate(5000, 3, n_classes=3)[1]
    model = jlr.fit(jnp.asarray(X), labels, alpha=150.0, l1_ratio=1.0, device=SMALL_CARD)
    assert (model.plan.route, model.converged) == ("compiled", True)
    pull = loss_gradient(model.theta, X.astype(float), labels)[1]
    np.testing.assert_allclose(pull[:, 0], 0, atol=1e-3 * 5000**0.5)
    pull, coef = pull[:, 1:], model.coef
    is_zero = coef == 0
    assert is_zero.any()
    assert (abs(pull[is_zero]) <= 150).all()
    np.testing.assert_allclose(pull[~is_zero], -150 * np.sign(coef[~is_zero]), rtol=1e-4)


def test_one_vs_all_on_float32_host_data_is_fitted_in_one_program(programs):
    labels = simulate(5000, 3, n_classes=3)[1]
    card = Hardware(jax.devices()[0], memory=2**22)  # for all the models, but not all the rows
    model = jlr.fit(X, labels, alpha=1.0, multiclass="ovr", device=card)
    for k, theta in enumerate(model.theta):
        assert_at_optimum(theta, X, labels == k, alpha=1.0)
    (arguments,) = programs
    lowered_for_cuda(arguments)


def test_sparse_host_data_is_fitted_in_one_program(programs):
    data = sparse.random_array((5000, 40), density=0.05, rng=0)
    assert_at_optimum(jlr.fit(data, y, alpha=1.0, device=SMALL_CARD).theta, data, y, alpha=1.0)
    (arguments,) = programs
    lowered_for_cuda(arguments)


def test_a_resident_batch_goes_in_groups_that_fit_the_card(programs):
    stack, labels = X.reshape(40, 125, 3), y.reshape(40, 125)
    with counting_waits() as waits:
        models = jlr.fit_many(jnp.asarray(stack), labels, device=SMALL_CARD)
    assert waits.total() <= MOST_WAITS
    np.testing.assert_allclose(
        models.theta, list(map(optimum, stack, labels, strict=True)), atol=1e-6
    )
    np.testing.assert_allclose(models[39].theta, models.theta[39])
    assert [rows.X.values.shape for rows, *_ in programs] == [(14, 125, 3)] * 3
    lowered_for_cuda(programs[0])


def test_a_large_card_takes_whole_products_and_large_groups():
    memory, job = 80 * 10**9, Job(Shape(200, 10, 10), 32, is_stacked=True, may_diverge=True)
    assert partition.program_block_rows(Shape(10**6, 100, 100), 10**6, memory) == 10**6
    plan = plan_for(job, Options(), on_accelerator=True)
    assert plan.route == "compiled"
    assert 10**5 < partition.model_groups(job, plan, 10**7, memory).n_models < 10**6


def test_a_jax_array_on_a_lone_cpu_takes_the_direct_route(programs):
    assert_at_optimum(jlr.fit(jnp.asarray(X[:200]), y[:200], device="cpu").theta, X[:200], y[:200])
    assert programs == []


@pytest.mark.parametrize("compact", ["contiguous", "copy"])
def test_another_librarys_strided_array_on_a_card_goes_through_dlpack(monkeypatch, compact):
    class Tensor:
        def __init__(self, values):
            self.values = values

        def __dlpack_device__(self):
            return 2, 0  # CUDA

    setattr(Tensor, compact, lambda self: Tensor(self.values.copy()))
    real, data = jax.dlpack.from_dlpack, np.column_stack([X[:200], y[:200]])
    monkeypatch.setattr(jax.dlpack, "from_dlpack", lambda tensor: real(tensor.values))
    assert isinstance(from_dlpack(Tensor(data)), jax.Array)
    model = jlr.fit(Tensor(data[:, :-1]), Tensor(data[:, -1]))
    assert_at_optimum(model.theta, X[:200], y[:200])


@pytest.mark.parametrize(
    ("device", "error"), [("abacus", ValueError), ("cpu:99", ValueError), (0, TypeError)]
)
def test_an_unknown_device_is_refused(device, error):
    with pytest.raises(error, match="device"):
        jlr.fit(X, y, device=device)
