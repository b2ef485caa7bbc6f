from dataclasses import replace

import pytest

from tests.differential.judge import fault
from tests.differential.problems import FAMILIES, ROUTES, draw
from tests.differential.run import fits, verdicts

HOST_ROUTES = [route for route in ROUTES if route not in ("compiled", "solve")]
PLAIN = [], ["stray labels"]


@pytest.mark.parametrize(
    ("seeds", "is_large", "routes"),
    [
        (range(140), False, HOST_ROUTES),
        (range(4), True, HOST_ROUTES),
        ([1914, 40886, 45196, 52061, 516735, 517218, 523549], False, ROUTES),
        ([31150, 32628], False, ["path", "path", "fit", "batch", "sparse"]),
        (range(5), False, ["compiled", "solve"]),
    ],
)
def test_no_verdict_is_wrong(seeds, is_large, routes):
    found = [own for seed in seeds for own in verdicts(seed, is_large, routes)]
    assert [own for own in found if own[1]] == []
    assert sum(own[0] in ("converged", "separated") for own in found) >= 0.8 * len(found)


@pytest.mark.parametrize("family", FAMILIES[1:])
def test_no_verdict_is_wrong_for_other_families(family):
    found = [own for seed in range(20) for own in verdicts(seed, False, HOST_ROUTES, family)]
    assert [own for own in found if own[1] or own[0] not in ("converged", "separated")] == []


@pytest.mark.parametrize("family", FAMILIES)
def test_the_judge_notices_wrong_verdicts(family):
    problems = [draw(seed, routes=["fit"], family=family) for seed in range(40)]
    plain = [own for own in problems if own.penalty != "firth" and own.traits in PLAIN]
    assert plain
    for problem in plain:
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
        (1057472, "3 classes, none, stream, rare level, offset, far value", "separated"),
        (522591, "firth, sparse, square, rare level, offset", "converged"),
    ],
)
def test_problems_where_rounding_hides_a_direction(seed, about, status):
    (found,) = verdicts(seed)
    assert about in found[2]
    assert found[:2] == (status, None)


@pytest.mark.parametrize(
    ("family", "seed", "about", "status"),
    [
        # Float32 passes met a choice between two constants.
        ("cloglog", 59, "none, fit", "converged"),
        # A far row outside the sample overflowed at the sample's optimum.
        ("cloglog", 66, "none, stream, stray labels, far value", "converged"),
        ("cloglog", 536, "ridge, fit, heavy tails, stray labels, far value", "converged"),
        # Without curvature, no number of halvings made a proximal step short enough.
        ("cloglog", 1264, "free column, sparse, rare level", "converged"),
        # A column that diverges had no pull left, and stayed outside the working set.
        ("cloglog", 823, "bounds, fit, heavy tails, rare level", "separated"),
        # A far first row stood in for rows without weight, and became the centre.
        ("probit", 59, "far value, sorted, zero weights", "converged"),
        # A far row lies between two cuts.
        ("ordinal", 238, "none, fit, square, near dependence, far value", "separated"),
        ("ordinal", 40950, "none, sparse, square, near dependence, rare level", "separated"),
        ("ordinal", 40141, "bounds, stream, square, rare events, far value", "separated"),
        ("ordinal", 70286, "none, fit, square, near dependence, stray labels", "separated"),
        # The offset alone drives the cost to nearly zero, on rows that are too many to keep.
        ("probit", 60129, "none, stream, offset", "converged"),
        # Only rows far in a tail decide a coefficient.
        ("probit", 100473, "none, fit, rare level", "converged"),
        ("cloglog", 100417, "none, stream, heavy tails, rare level, offset", "converged"),
    ],
)
def test_problems_that_trouble_other_families(family, seed, about, status):
    (found,) = verdicts(seed, False, HOST_ROUTES, family)
    assert about in found[2]
    assert found[:2] == (status, None)


def test_a_long_stream_whose_sample_overlaps_is_not_separated():
    routes = ["fit", "fit", "named solver", "sparse", "batch", "path", "stream"]
    (found,) = verdicts(300074, False, routes, "ordinal")
    assert "none, stream, heavy tails, offset, rare events, far value" in found[2]
    assert found[0] in ("converged", "stalled")
    assert found[1] is None


def test_a_lasso_on_a_stream_does_not_start_where_a_row_overflows():
    problem = replace(draw(66, False, HOST_ROUTES, "cloglog"), penalty="lasso", alpha=1.0)
    (found,) = fits(problem)
    assert (found[2], fault(problem, *found)) == ("converged", None)


@pytest.mark.parametrize("far", [-1e6, 1e6])
def test_a_row_without_weight_may_overflow(far):
    problem = draw(59, False, HOST_ROUTES, "cloglog")
    problem.X[0, 0], problem.y[0], problem.weights[0] = far, 0, 0
    (found,) = fits(problem)
    assert (found[2], fault(problem, *found)) == ("converged", None)


def test_a_separated_softmax_within_bounds_does_not_drift_into_convergence():
    ((_, wrong, about),) = verdicts(21, is_large=True)
    assert "3 classes, bounds, stream, rare level" in about
    assert wrong is None


@pytest.mark.filterwarnings("ignore::jaxlogreg.SeparationWarning")
def test_a_fit_that_rounding_ends_does_not_prove_that_rows_overlap():
    problem = replace(draw(1025722), route="fit")
    (found,) = fits(problem)
    assert (found[2], fault(problem, *found)) == ("separated", None)


def test_a_far_row_that_lets_go_late_in_a_stream_is_no_separation():
    (found,) = verdicts(600411, is_large=True)
    assert "3 classes, none, stream, rare level, far value" in found[2]
    assert found[:2] == ("converged", None)


def test_firth_does_not_converge_on_leverages_that_rounding_has_spoilt():
    (found,) = verdicts(605242)
    assert "firth, fit, square, heavy tails, near dependence" in found[2]
    assert found[1] is None
