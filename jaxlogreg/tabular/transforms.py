"""Transforms that learn from the training rows and repeat that on new rows.

Each is a pair: `learn(x, *arguments)` gives plain JSON data, and `apply(x, **that)` the columns.
`apply` checks sizes itself, because its arguments may come from a file.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.interpolate import BSpline

MAX_DEGREE = 30
MAX_SPLINE_COLUMNS = 200

State = dict[str, Any]


class Pieces(NamedTuple):
    """Columns as polynomials in x less an origin: `coefficients` is (piece, power, column).

    Each piece but the last ends before its break.
    """

    breaks: np.ndarray
    origins: np.ndarray
    coefficients: np.ndarray


def _whole(value: Any, name: str, low: int, high: int) -> int:
    if not (np.ndim(value) == 0 and low <= value <= high and value == int(value)):
        raise ValueError(f"{name} must be a whole number from {low} to {high}")
    return int(value)


def _learn_scale(x: np.ndarray, center: Any = True, scale: Any = True, ddof: float = 1) -> State:
    shift = (x.mean() if center else 0.0) if isinstance(center, bool) else center
    spread = scale
    if isinstance(scale, bool):
        spread = np.sqrt(np.sum((x - shift) ** 2) / (len(x) - ddof)) if scale else 1.0
    if not spread > 0:
        raise ValueError("a constant cannot be scaled")
    return {"shift": float(shift), "spread": float(spread)}


def _apply_scale(x: np.ndarray, shift: float, spread: float) -> np.ndarray:
    return (x - float(shift)) / float(spread)


def _learn_poly(x: np.ndarray, degree: float = 1, raw: bool = False) -> State:
    """The three-term recurrence of the polynomials that are orthonormal on x."""
    degree = _whole(degree, "degree", 1, MAX_DEGREE)
    if raw:
        return {"shifts": [0.0] * degree, "norms": None}
    if len(np.unique(x)) <= degree:
        raise ValueError("degree must be less than the number of different values")
    shifts, norms = [], [float(np.sqrt(len(x)))]
    before, current = np.zeros_like(x), np.full_like(x, 1 / norms[0])
    for _ in range(degree):
        shifts.append(float(x @ current**2))
        following = (x - shifts[-1]) * current - norms[-1] * before
        norms.append(float(np.linalg.norm(following)))
        before, current = current, following / norms[-1]
    return {"shifts": shifts, "norms": norms}


def _polynomials(x: Any, shifts: list[float], norms: list[float] | None) -> Iterator[Any]:
    """`x` is numbers, or a polynomial itself."""
    before, current = 0.0, 1 / (float(norms[0]) if norms else 1.0)
    for k, shift in enumerate(shifts):
        following = (x - float(shift)) * current
        if norms:
            following = (following - float(norms[k]) * before) / float(norms[k + 1])
        before, current = current, following
        yield current


def _apply_poly(x: np.ndarray, shifts: list[float], norms: list[float] | None) -> np.ndarray:
    basis = np.empty((len(x), _whole(len(shifts), "degree", 1, MAX_DEGREE)), order="F")
    for column, values in zip(basis.T, _polynomials(x, shifts, norms), strict=True):
        column[:] = values
    return basis


def _poly_pieces(shifts: list[float], norms: list[float] | None) -> Pieces:
    degree, origin = _whole(len(shifts), "degree", 1, MAX_DEGREE), float(shifts[0])
    found = _polynomials(np.polynomial.Polynomial([origin, 1]), shifts, norms)
    columns = [np.pad(own.coef, (0, degree - own.degree())) for own in found]
    return Pieces(np.empty(0), np.array([origin]), np.transpose(columns)[None])


def _knots(x: np.ndarray, df: Any, fixed: int, inner: Any, ends: Any, degree: int) -> np.ndarray:
    """All the knots of a spline that has `fixed` columns without inner knots."""
    low, high = (x.min(), x.max()) if ends is None else sorted(ends)
    if inner is None:
        count = 0 if df is None else _whole(df, "df", max(fixed, 1), MAX_SPLINE_COLUMNS) - fixed
        inner = np.quantile(x[(x >= low) & (x <= high)], np.linspace(0, 1, count + 2)[1:-1])
        # Ties put quantiles on an end. R moves those an eighth of the way to the next knot.
        for end in (low, high):
            if len(others := inner[inner != end]):
                inner[inner == end] += (others[np.abs(others - end).argmin()] - end) / 8
    inner = np.sort(np.asarray(inner, dtype=np.float64).ravel())
    _whole(len(inner), "the number of knots", 0, MAX_SPLINE_COLUMNS)
    if not (low < high and np.all((low < inner) & (inner < high))):
        raise ValueError(
            f"the knots must lie strictly between {low:g} and {high:g}; lower df or pass knots="
        )
    return np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)])


def _learn_bs(
    x: np.ndarray,
    df: Any = None,
    knots: Any = None,
    degree: float = 3,
    intercept: bool = False,
    Boundary_knots: Any = None,
) -> State:
    degree = _whole(degree, "degree", 1, MAX_DEGREE)
    knots = _knots(x, df, degree + bool(intercept), knots, Boundary_knots, degree)
    return {"knots": knots.tolist(), "degree": degree, "intercept": bool(intercept)}


def _splines(knots: list[float], degree: int, intercept: bool, mix: Any = None) -> Any:
    """The B-splines on these knots, or the combinations of them in the columns of `mix`."""
    degree = _whole(degree, "degree", 1, MAX_DEGREE)
    size = _whole(len(knots) - degree - 1, "the spline's size", 2, 2 * MAX_SPLINE_COLUMNS)
    columns = np.eye(size)[:, 0 if intercept else 1 :]
    if mix is not None:
        mix = np.array(mix, dtype=np.float64, ndmin=2)
        _whole(mix.shape[1], "the spline's size", 1, size)
        columns = columns @ mix
    return BSpline(np.array(knots, dtype=np.float64), np.ascontiguousarray(columns), degree)


def _apply_bs(x: np.ndarray, knots: list[float], degree: int, intercept: bool) -> np.ndarray:
    return _splines(knots, degree, intercept)(x)


def _taylor(splines: Any, origins: np.ndarray) -> np.ndarray:
    powers = range(splines.k + 1)
    return np.stack([splines(origins, nu=k) / float(math.factorial(k)) for k in powers], 1)


def _bs_pieces(knots: list[float], degree: int, intercept: bool) -> Pieces:
    origins = np.unique(knots)[:-1]
    return Pieces(origins[1:], origins, _taylor(_splines(knots, degree, intercept), origins))


def _learn_ns(
    x: np.ndarray,
    df: Any = None,
    knots: Any = None,
    intercept: bool = False,
    Boundary_knots: Any = None,
) -> State:
    knots = _knots(x, df, 1 + bool(intercept), knots, Boundary_knots, 3).tolist()
    curvature_at_ends = _splines(knots, 3, intercept)([knots[0], knots[-1]], nu=2)
    mix = np.linalg.qr(curvature_at_ends.T, mode="complete").Q[:, 2:]
    return {"knots": knots, "intercept": bool(intercept), "mix": mix.tolist()}


def _apply_ns(x: np.ndarray, knots: list[float], intercept: bool, mix: Any) -> np.ndarray:
    splines = _splines(knots, 3, intercept, mix)
    inside = np.clip(x, knots[0], knots[-1])
    basis = splines(inside)
    beyond = x != inside  # A natural spline goes on as a straight line.
    basis[beyond] += (x - inside)[beyond, None] * splines(inside[beyond], nu=1)
    return basis


def _ns_pieces(knots: list[float], intercept: bool, mix: Any) -> Pieces:
    breaks = np.unique(knots)
    origins = np.r_[breaks[0], breaks]
    coefficients = _taylor(_splines(knots, 3, intercept, mix), origins)
    coefficients[[0, -1], 2:] = 0
    return Pieces(breaks, origins, coefficients)


def _statistic(function: Callable[[np.ndarray], Any]) -> tuple[Callable, Callable]:
    return (lambda x: {"value": float(function(x))}), (lambda x, value: np.float64(float(value)))


LEARNED: dict[str, tuple[Callable[..., State], Callable[..., Any]]] = {
    "poly": (_learn_poly, _apply_poly),
    "bs": (_learn_bs, _apply_bs),
    "ns": (_learn_ns, _apply_ns),
    "scale": (_learn_scale, _apply_scale),
    "standardize": (_learn_scale, _apply_scale),
    "center": (lambda x: _learn_scale(x, scale=False), _apply_scale),
    "mean": _statistic(np.mean),
    "median": _statistic(np.median),
    "min": _statistic(np.min),
    "max": _statistic(np.max),
    "sd": _statistic(lambda x: np.std(x, ddof=1)),
}
PIECES: dict[str, Callable[..., Pieces]] = {
    "poly": _poly_pieces,
    "bs": _bs_pieces,
    "ns": _ns_pieces,
}
"""For those with several columns: what `apply` gives, in a form that SQL can hold."""
