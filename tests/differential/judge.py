"""Whether an answer is right, by plain NumPy and SciPy. Nothing here uses jaxlogreg."""

import numpy as np
from scipy import linalg, optimize
from scipy.special import expit, log_softmax


class Cost:
    """Over flat parameters for columns that are centred at their medians."""

    def __init__(self, problem, alpha):
        self.center, self.w, self.y = np.median(problem.X, 0), problem.weights, problem.y
        self.Z = np.column_stack([np.ones(len(self.y)), problem.X - self.center])
        self.offset = problem.offset.reshape(len(self.y), -1)
        self.n_outputs = self.offset.shape[1]
        strength = np.tile(np.append(0, alpha * problem.factor), self.n_outputs)
        self.lasso, self.ridge = problem.l1_ratio * strength, (1 - problem.l1_ratio) * strength
        self.lower = np.tile(np.append(-np.inf, problem.lower), self.n_outputs)

    def centred(self, theta):
        theta = np.array(theta, ndmin=2)
        theta[:, 0] += theta[:, 1:] @ self.center
        return theta.ravel()

    def predictors(self, theta):
        return self.Z @ theta.reshape(self.n_outputs, -1).T

    def log_probabilities(self, theta):
        eta = self.predictors(theta) + self.offset
        return log_softmax(eta, 1) if self.n_outputs > 1 else -np.logaddexp(0, eta * [1, -1])

    def __call__(self, theta):
        loss = -self.w @ self.log_probabilities(theta)[np.arange(len(self.y)), self.y]
        return loss + self.ridge @ theta**2 / 2 + self.lasso @ abs(theta)

    def newton_step(self, theta):
        """With an L1 penalty or bounds, by bounded least squares on the step's dual."""
        p = np.exp(self.log_probabilities(theta))
        marks = np.eye(p.shape[1])
        residual = p - marks[self.y]
        residual -= marks[self.y] * residual.sum(1, keepdims=True)  # exact where p is nearly 1
        if self.n_outputs == 1:
            residual = np.where(self.y, -p[:, 0], p[:, 1])[:, None]
            root = np.sqrt(self.w * p.prod(1))[:, None] * self.Z
        else:
            parts = np.sqrt(self.w[:, None] * p)[:, :, None] * (marks - p[:, None])
            root = (parts[..., None] * self.Z[:, None, None]).reshape(p.size, -1)
        gradient = ((self.w * residual.T) @ self.Z).ravel() + self.ridge * theta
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
        for _ in range(80):
            step = self.newton_step(theta)
            for length in 0.3 ** np.arange(25):
                trial = np.maximum(theta + length * step, self.lower)
                if self(trial) <= value * (1 + 1e-13):
                    break
            else:
                break
            moves, theta, value = self.predictors(trial - theta), trial, self(trial)
            best = min(best, value)
            if abs(moves - (self.n_outputs > 1) * moves[:, :1]).max() < 1e-4:
                break
        return best

    def is_separated(self):
        """Whether some direction without a penalty widens a margin and narrows none."""
        n_classes, width = max(self.n_outputs, 2), self.Z.shape[1]
        typical = [
            np.quantile(abs(column[column != 0]), 0.5, method="lower") if column.any() else 1
            for column in self.Z.T
        ]
        rows, others = np.nonzero(self.y[:, None] != np.arange(n_classes))
        signs = (np.eye(n_classes)[self.y[rows]] - np.eye(n_classes)[others])[:, -self.n_outputs :]
        margins = (signs[:, :, None] * (self.Z / typical)[rows, None]).reshape(len(rows), -1)
        is_bare = self.lasso + self.ridge == 0
        margins = margins[:, is_bare] / abs(margins[:, is_bare]).max(1, keepdims=True)
        bounds = np.column_stack([np.maximum(self.lower, -1), np.ones(self.n_outputs * width)])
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
