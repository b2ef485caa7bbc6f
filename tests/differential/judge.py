"""Whether an answer is right, by plain NumPy and SciPy. Nothing here uses jaxlogreg."""

import numpy as np
from scipy import linalg, optimize
from scipy.special import erfcx, expit, exprel, log_ndtr, log_softmax


def logistic(margin):
    """As each of the next few: a loss, its slope and its curvature."""
    return np.logaddexp(0, -margin), -expit(-margin), expit(margin) * expit(-margin)


def normal(margin):
    hazard = (2 / np.pi) ** 0.5 / erfcx(-margin / 2**0.5)
    return -log_ndtr(margin), -hazard, np.where(margin < -1e4, 1, hazard * (hazard + margin))


def no_event(margin):
    return np.exp(-margin), -np.exp(-margin), np.exp(-margin)


def some_event(margin):
    rate = np.exp(np.minimum(margin, 50))
    loss = np.where(rate < 1, -margin - np.log(exprel(-rate)), -np.log1p(-np.exp(-rate)))
    growth = np.where(rate < 1e-5, rate / 2, 1 / exprel(-rate) - 1)
    return loss, -1 / exprel(rate), growth / exprel(rate)


def between_cuts(width):
    slope = -1 / np.expm1(width)
    return -np.log(-np.expm1(-width)), slope, slope * (slope - 1)


LINKS = {"probit": (normal, normal), "cloglog": (no_event, some_event)}


class Cost:
    """Over flat parameters for columns that are centred at their medians.

    But for softmax, the loss is a sum of `terms`, each a function of one margin of one row.
    """

    def __init__(self, problem, alpha):
        self.center, self.w, self.y = np.median(problem.X, 0), problem.weights, problem.y
        self.Z = np.column_stack([np.ones(len(self.y)), problem.X - self.center])
        self.offset = problem.offset.reshape(len(self.y), -1)
        self.n_outputs, self.is_ordered = self.offset.shape[1], problem.family == "ordinal"
        self.n_first = self.y.max() if self.is_ordered else 1
        self.terms = self._terms(problem) if self.n_outputs == 1 else []

        def by_parameter(by_column, first):
            return np.tile(np.append(np.full(self.n_first, first), by_column), self.n_outputs)

        strength = by_parameter(alpha * problem.factor, 0)
        self.lasso, self.ridge = problem.l1_ratio * strength, (1 - problem.l1_ratio) * strength
        self.lower = by_parameter(problem.lower, -np.inf)

    def _terms(self, problem):
        """For each kind of margin: its loss, and its design, offsets and weights."""
        y, Z, offset = self.y, self.Z, problem.offset
        if self.is_ordered:
            cuts = np.eye(self.n_first + 2)[:, 1:-1]
            below, above = (np.hstack([-cuts[own], Z[:, 1:]]) for own in (y, y + 1))
            kinds = [
                (logistic, y < y.max(), -above, -offset),
                (logistic, y > 0, below, offset),
                (between_cuts, (y > 0) & (y < y.max()), below - above, 0 * offset),
            ]
        else:
            no, yes = LINKS.get(problem.family, (logistic, logistic))
            kinds = [(no, y == 0, -Z, -offset), (yes, y == 1, Z, offset)]
        return [
            (loss, *(own[rows & (self.w > 0)] for own in (A, shift, self.w)))
            for loss, rows, A, shift in kinds
        ]

    def centred(self, theta):
        theta, first = np.array(theta, ndmin=2), self.n_first
        theta[:, :first] += (-1) ** self.is_ordered * (theta[:, first:] @ self.center)[:, None]
        return theta.ravel()

    def predictors(self, theta):
        return self.Z @ theta.reshape(self.n_outputs, -1).T

    def margins(self):
        """A row for each, which gives its change along a direction."""
        if self.terms:
            return np.vstack([A for _, A, _, _ in self.terms])
        rows, others = np.nonzero(self.y[:, None] != np.arange(self.n_outputs))
        signs = np.eye(self.n_outputs)[self.y[rows]] - np.eye(self.n_outputs)[others]
        return (signs[:, :, None] * self.Z[rows, None]).reshape(len(rows), -1)

    def __call__(self, theta):
        if self.terms:
            loss = sum(w @ own(A @ theta + shift)[0] for own, A, shift, w in self.terms)
        else:
            logs = log_softmax(self.predictors(theta) + self.offset, 1)
            loss = -self.w @ logs[np.arange(len(self.y)), self.y]
        return loss + self.ridge @ theta**2 / 2 + self.lasso @ abs(theta)

    def gradient_and_root(self, theta):
        """Of the loss, whose Hessian is the root's Gram matrix."""
        if self.terms:
            found = [(A, w * own(A @ theta + shift)[1:]) for own, A, shift, w in self.terms]
            roots = [np.sqrt(curvature)[:, None] * A for A, (_, curvature) in found]
            return sum(slope @ A for A, (slope, _) in found), np.vstack(roots)
        p = np.exp(log_softmax(self.predictors(theta) + self.offset, 1))
        marks = np.eye(p.shape[1])
        residual = p - marks[self.y]
        residual -= marks[self.y] * residual.sum(1, keepdims=True)  # exact where p is nearly 1
        parts = np.sqrt(self.w[:, None] * p)[:, :, None] * (marks - p[:, None])
        root = (parts[..., None] * self.Z[:, None, None]).reshape(p.size, -1)
        return ((self.w * residual.T) @ self.Z).ravel(), root

    def newton_step(self, theta):
        """With an L1 penalty or bounds, by bounded least squares on the step's dual."""
        gradient, root = self.gradient_and_root(theta)
        gradient += self.ridge * theta
        size = np.sqrt((root**2).sum(0) + self.ridge)
        size[size == 0] = 1
        damping = np.diag(np.sqrt(self.ridge / size**2 + 1e-15))
        upper = np.linalg.qr(np.vstack([root / size, damping]), "r")
        whiten = linalg.solve_triangular(upper, np.eye(len(theta)), trans="T")
        pull = whiten @ (gradient / size)
        if (has_dual := (self.lasso > 0) | np.isfinite(self.lower)).any():
            high = (self.lasso / size)[has_dual]
            low = np.where(np.isfinite(self.lower[has_dual]), -np.inf, -high)
            wanted = upper @ (theta * size) - pull
            dual = optimize.lsq_linear(whiten[:, has_dual], wanted, (low, high), "bvls", 1e-14).x
            pull += whiten[:, has_dual] @ dual
        return -(pull @ whiten) / size

    def least(self, theta):
        """Newton's method goes on until no row moves, however little each step gains."""
        best = value = self(theta)
        margins = self.margins()
        for _ in range(80):
            step = self.newton_step(theta)
            for length in 0.3 ** np.arange(25):
                trial = np.maximum(theta + length * step, self.lower)
                if self(trial) <= value * (1 + 1e-13):
                    break
            else:
                break
            moves, theta, value = margins @ (trial - theta), trial, self(trial)
            best = min(best, value)
            if abs(moves).max() < 1e-4:
                break
        return best

    def is_separated(self):
        """Whether some direction without a penalty widens a margin and narrows none."""
        margins, is_bare = self.margins(), self.lasso + self.ridge == 0
        # One parameter may show it exactly, by a gain that the program would lose in a far row.
        is_one_way = (margins >= 0).all(0) | ((margins <= 0).all(0) & np.isinf(self.lower))
        if (is_bare & is_one_way & margins.any(0)).any():
            return True
        margins = margins / [
            np.quantile(abs(column[column != 0]), 0.5, method="lower") if column.any() else 1
            for column in margins.T
        ]
        margins = margins[:, is_bare] / abs(margins[:, is_bare]).max(1, keepdims=True)
        bounds = np.column_stack([np.maximum(self.lower, -1), np.ones_like(self.lower)])
        used = np.arange(0, len(margins), -(-len(margins) // 500))
        while True:  # few rows bind, so those that a direction breaks are added as they are found
            found = optimize.linprog(
                -margins.sum(0),
                -margins[used],
                np.zeros(len(used)),
                bounds=bounds[is_bare],
                options={"primal_feasibility_tolerance": 1e-10},
            )
            if found.x is None:
                return None
            gains = margins @ found.x
            broken = np.setdiff1d(np.flatnonzero(gains < -1e-9), used)
            if not len(broken):
                # A direction that narrows a margin by a rounding error proves nothing.
                is_exact = (gains >= -1e-13 * (abs(margins) @ abs(found.x))).all()
                return None if gains.max() > 1e-7 and not is_exact else gains.max() > 1e-7
            used = np.append(used, broken[np.argsort(gains[broken])[:200]])

    def firth_gap(self, theta):
        """What Fisher scoring would still gain on the penalised cost."""
        eta = self.predictors(theta)[:, 0] + self.offset[:, 0]
        p, q = expit(eta), expit(-eta)
        root = np.sqrt(self.w * p * q)[:, None] * self.Z
        size = np.linalg.norm(root, axis=0) + 1e-300
        left, values, right = np.linalg.svd(root / size, full_matrices=False)
        kept = values > 1e-9 * values[0]
        leverage = (left[:, kept] ** 2).sum(1)
        score = (self.w * np.where(self.y, q, -p) + leverage * (q - p) / 2) @ self.Z
        return ((right[kept] @ (score / size) / values[kept]) ** 2).sum() / 2


def fault(problem, alpha, theta, status):
    """What is wrong with a verdict, or None."""
    cost = Cost(problem, alpha)
    if status not in ("converged", "separated"):
        return None if status in ("stalled", "max_iter") else f"status {status}"
    theta = cost.centred(theta)
    if problem.penalty == "firth":
        is_right = status == "converged" and cost.firth_gap(theta) <= 1e-8 * (1 + cost(theta))
        return (
            None if is_right else f"Firth's estimate is {status}, gap {cost.firth_gap(theta):.1e}"
        )
    if status == "separated":
        return "separated, but no direction shows it" if cost.is_separated() == False else None  # noqa: E712
    excess = cost(theta) / cost.least(theta) - 1
    if not excess <= (1e-6 if problem.route == "path" else 1e-8):
        return f"converged {excess:.1e} above the optimum"
    return "converged, but separated" if cost.is_separated() else None
