"""One model of each kind. As a script, it adds those that models/ lacks; none is ever replaced."""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import jaxlogreg as jlr

FOLDER = Path(__file__).parent / "models"
FRAME = pd.DataFrame(json.loads((FOLDER.parents[1] / "r" / "inference.json").read_text())["data"])
X = FRAME[["x", "z", "o", "w"]].to_numpy()
FLAGGED = np.column_stack([X[:, :2], 2 * X[:, 0], FRAME.y * (FRAME.x > 1)])

# Each kind's fit, and the rows to predict.
KINDS = {
    "binary": (lambda: jlr.fit(X, FRAME.y == 1), X),
    "formula": (
        lambda: jlr.fit_formula("y ~ poly(x, 2) + g", FRAME, weights="w", event=0),
        FRAME,
    ),
    "counts": (
        lambda: jlr.fit_formula("wins ~ x + log(z) + g + offset(o)", FRAME, trials="trials"),
        FRAME,
    ),
    "softmax": (lambda: jlr.fit(X, FRAME.k), X),
    "one-vs-all": (lambda: jlr.fit(X, FRAME.k, multiclass="ovr"), X),
    "lasso": (lambda: jlr.fit(X, FRAME.y, alpha=4, l1_ratio=1, penalty_factor=[1, 1, 2, 2]), X),
    "separated": (lambda: jlr.fit(FLAGGED, FRAME.y), FLAGGED),
    "firth": (lambda: jlr.fit(FLAGGED, FRAME.y, firth=True), FLAGGED),
    "cross-validated": (lambda: jlr.fit_cv(X, FRAME.y, alphas=[10, 1], l1_ratio=0, cv=3), X),
}


def fitted(kind):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", jlr.SeparationWarning)
        return KINDS[kind][0]()


def answers(model, kind):
    rows, table = KINDS[kind][1][:4], model.table()
    return {
        "status": model.status,
        "labels": model.predict(rows).tolist(),
        "probabilities": model.predict_proba(rows).tolist(),
        "estimates": table.estimate.tolist(),
        "std_errors": table.std_error.tolist(),
        "deviance": np.ravel(model.deviance).tolist(),
    }


if __name__ == "__main__":
    for kind in KINDS:
        if not (path := FOLDER / f"{kind}.v1.jlr").exists():
            model = fitted(kind)
            model.save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(model, kind)) + "\n")
