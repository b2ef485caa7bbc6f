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

ONE_CLASS_FLAGGED = np.column_stack([X[:, :2], (FRAME.k.max() == FRAME.k) & (FRAME.x > 0)])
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
    "frame": (lambda: jlr.fit(FRAME[["x", "g"]], FRAME.y, class_weight="balanced"), FRAME),
    "splines": (lambda: jlr.fit_formula("k ~ ns(x, df=3) + scale(z) * g - 1", FRAME), FRAME),
    "bounded": (lambda: jlr.fit(X, FRAME.y, alpha=1, lower=0, upper=0.5, standardize=True), X),
    "streamed": (lambda: jlr.fit_stream(lambda: [(X[:, :3], FRAME.y, X[:, 3])]), X[:, :3]),
    "separated-softmax": (lambda: jlr.fit(ONE_CLASS_FLAGGED, FRAME.k), ONE_CLASS_FLAGGED),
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
        "p_values": table.p_value.tolist(),
        "intervals": table[["conf_low", "conf_high"]].to_numpy().tolist(),
        "summary": str(model.summary()),
    }


if __name__ == "__main__":
    for kind in KINDS:
        if not (path := FOLDER / f"{kind}.v1.jlr").exists():
            fitted(kind).save(path)
        stored = path.with_suffix(".json")
        known = json.loads(stored.read_text()) if stored.exists() else {}
        stored.write_text(json.dumps(answers(jlr.load(path), kind) | known) + "\n")
