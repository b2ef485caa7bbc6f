"""Awkward problems, each drawn from its seed."""

from dataclasses import dataclass, field

import numpy as np

FAMILIES = ["logit", "probit", "cloglog", "ordinal"]
PENALTIES = [
    "none",
    "none",
    "none",
    "ridge",
    "lasso",
    "elastic net",
    "bounds",
    "free column",
    "firth",
]
ROUTES = [
    "fit",
    "fit",
    "fit",
    "named solver",
    "sparse",
    "batch",
    "path",
    "stream",
    "compiled",
    "solve",
]


@dataclass
class Problem:
    seed: int
    X: np.ndarray
    y: np.ndarray
    weights: np.ndarray
    offset: np.ndarray
    penalty: str
    route: str
    alpha: float
    traits: list = field(default_factory=list)
    family: str = "logit"

    @property
    def l1_ratio(self):
        return {"lasso": 1.0, "elastic net": 0.5, "free column": 1.0}.get(self.penalty, 0.0)

    @property
    def factor(self):
        return 1.0 - (self.penalty == "free column") * (np.arange(self.X.shape[1]) == 0)

    @property
    def lower(self):
        is_bounded = (self.penalty == "bounds") & (np.arange(self.X.shape[1]) % 2 == 0)
        return np.where(is_bounded, 0, -np.inf)

    def __str__(self):
        about = [self.penalty, self.route, *self.traits]
        size = f"{self.X.shape}, {self.y.max() + 1} classes"
        return f"{self.family} seed {self.seed}: {size}, {', '.join(about)}"


def _by_cuts(rng, family, latent, n_classes, has_rare):
    """Classes that lie between cuts of `latent` plus the family's own error."""
    error = {"probit": rng.normal, "cloglog": rng.gumbel, "ordinal": rng.logistic}[family]
    sizes = len(latent) * rng.dirichlet(np.full(n_classes, 3))
    if has_rare:
        rare = rng.choice(n_classes, rng.integers(1, n_classes), replace=False)
        sizes[rare] = np.minimum(sizes[rare], np.exp(rng.uniform(0, 3.7, len(rare))))
    ends = np.arange(1, n_classes + 1) + (len(latent) - n_classes) * sizes.cumsum() / sizes.sum()
    ranks = (latent + error(size=len(latent))).argsort().argsort()
    return np.digitize(ranks, ends[:-1].astype(int))


def draw(seed, is_large=False, routes=ROUTES, family="logit"):
    rng = np.random.default_rng([seed, is_large, FAMILIES.index(family)])
    penalty, route, traits = str(rng.choice(PENALTIES)), str(rng.choice(routes)), []
    if penalty == "firth" and family != "logit":
        penalty = "none"

    def has(trait, chance=0.2):
        traits.extend([trait] * (rng.random() < chance))
        return trait in traits

    is_smooth = penalty in ("none", "ridge")
    if (
        (route == "named solver" and not is_smooth)
        or (route == "path" and penalty in ("none", "bounds", "firth"))
        or (route == "stream" and penalty == "firth")
        or (route == "solve" and penalty in ("bounds", "free column", "firth"))
    ):
        route = "fit"
    may_be_softmax = family == "logit" and penalty != "firth" and route != "batch"
    n_classes = 3 if may_be_softmax and rng.random() < 0.2 else 2
    if route in ("compiled", "solve"):  # few shapes, so that few programs serve
        n_rows, n_columns = 70_001 if is_large else 80, 4
    elif is_large:
        n_rows, n_columns = int(np.exp(rng.uniform(11.16, 12.6))), int(rng.integers(2, 9))
    elif has("square", 0.15):
        n_rows = int(rng.integers(12, 70))
        n_columns = int(n_rows * rng.uniform(0.6, 1.2 if penalty in ("none", "firth") else 2.5))
    else:
        n_rows, n_columns = int(np.exp(rng.uniform(3, 9.3))), int(rng.integers(2, 16))

    X = rng.normal(size=(n_rows, n_columns))
    if has("heavy tails"):
        X[:, 0] = rng.standard_cauchy(n_rows) if rng.random() < 0.5 else np.exp(3 * X[:, 0])
    if has("near dependence"):
        X[:, 1] = X[:, 0] + 10 ** rng.uniform(-4, -1) * X[:, 1] * X[:, 0].std()
    if has("rare level"):
        X[:, -1] = np.isin(np.arange(n_rows), rng.integers(n_rows, size=rng.integers(1, 9)))
    strength = 10 ** rng.uniform(-0.5, 0.8) / n_columns**0.5
    eta = X @ rng.normal(size=(n_columns, n_classes)) * strength
    offset = np.zeros((n_rows, n_classes))
    if has("offset"):
        offset[:, 1:] = 10 ** rng.uniform(0, 1.3) * rng.normal(size=(n_rows, n_classes - 1))
    eta += offset * (rng.random() < 0.7)
    offset = offset[:, 1] if n_classes == 2 else offset
    if family == "logit":
        scores = eta + rng.gumbel(size=eta.shape)
        if has("rare events"):
            lead = scores[:, -1] - scores[:, :-1].max(1)
            scores[:, -1] -= np.sort(lead)[-min(rng.integers(4, 40), n_rows // 3)]
        y = scores.argmax(1)
    else:
        if family == "ordinal":
            n_classes = 4 if route in ("compiled", "solve") else int(rng.integers(2, 7))
        y = _by_cuts(rng, family, eta[:, 1], n_classes, has("rare events", 0.3))
    if family == "logit" or has("stray labels", 0.6):
        y[rng.choice(n_rows, 2 * n_classes, replace=False)] = np.arange(2 * n_classes) % n_classes
    if has("far value", 0.3):
        for _ in range(rng.integers(1, 3)):
            place = rng.integers(n_rows), rng.integers(n_columns)
            X[place] = rng.choice([-1, 1]) * 10 ** rng.uniform(3, 12)
    if has("units"):
        X = X * 10 ** rng.uniform(-4, 4, n_columns)
        X[:, -1] += 2000 * np.median(abs(X[:, -1]))
    weights = np.exp(4 * rng.normal(size=n_rows)) if has("weights") else np.ones(n_rows)
    order = np.lexsort((X[:, 0], y)) if has("sorted") else np.arange(n_rows)
    alpha = 0.0 if penalty in ("none", "bounds", "firth") else 10 ** rng.uniform(-2, 1.3)
    if family != "logit" and has("zero weights"):
        is_out = (rng.random(n_rows) < 0.2) | (X.max(1) == X.max())
        is_out[np.unique(y, return_index=True)[1]] = False
        weights[is_out] = 0
    rows = (own[order] for own in (X, y, weights, offset))
    return Problem(seed, *rows, penalty, route, alpha, traits, family)
