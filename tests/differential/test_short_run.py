import pytest

from tests.differential.judge import fault
from tests.differential.problems import ROUTES, draw
from tests.differential.run import fits, verdicts

HOST_ROUTES = [route for route in ROUTES if route not in ("compiled", "solve")]


@pytest.mark.parametrize(
    ("seeds", "is_large", "routes"),
    [
        (range(140), False, HOST_ROUTES),
        (range(4), True, HOST_ROUTES),
        ([1914, 40886, 45196, 52061], False, ROUTES),
        ([31150, 32628], False, ["path", "path", "fit", "batch", "sparse"]),
        (range(5), False, ["compiled", "solve"]),
    ],
)
def test_no_verdict_is_wrong(seeds, is_large, routes):
    found = [own for seed in seeds for own in verdicts(seed, is_large, routes)]
    assert [own for own in found if own[1]] == []
    assert sum(own[0] in ("converged", "separated") for own in found) >= 0.8 * len(found)


def test_the_judge_notices_wrong_verdicts():
    problems = [draw(seed, routes=["fit"]) for seed in range(40)]
    for problem in (own for own in problems if own.penalty != "firth" and not own.traits):
        ((alpha, theta, status),) = fits(problem)
        assert fault(problem, alpha, 1.01 * theta, "converged")
        assert status == "separated" or fault(problem, alpha, theta, "separated")


@pytest.mark.parametrize(
    ("seed", "about", "status"),
    [
        (7128, "2 classes, none, stream, heavy tails, rare level", "converged"),
        (8637, "3 classes, none, stream, heavy tails, rare level", "stalled"),
        (10270, "3 classes, bounds, fit, rare level", "separated"),
        (11664, "3 classes, ridge, solve, rare level, far value", "converged"),
        (14857, "3 classes, bounds, sparse, near dependence", "separated"),
    ],
)
def test_problems_where_rounding_hides_a_direction(seed, about, status):
    (found,) = verdicts(seed)
    assert about in found[2]
    assert found[:2] == (status, None)


def test_a_separated_softmax_within_bounds_does_not_drift_into_convergence():
    ((_, wrong, about),) = verdicts(21, is_large=True)
    assert "3 classes, bounds, stream, rare level" in about
    assert wrong is None
