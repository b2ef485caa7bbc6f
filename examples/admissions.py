"""Admission from two exam scores. Usage: python admissions.py ex2data1.txt [PICTURE_FOLDER]"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl

import jaxlogreg as jlr
from jaxlogreg import plots

SOLVERS = ("gd", "cg", "bfgs", "lbfgs", "newton-cg", "newton", "auto")


def study(path: str, folder: str = ".") -> None:
    data = pl.read_csv(path, has_header=False, new_columns=["Exam 1", "Exam 2", "admitted"])
    X = data.drop("admitted")
    y = data["admitted"].replace_strict({0: "rejected", 1: "admitted"})

    models = {s: jlr.fit(X, y, event="admitted", solver=s, keep_iterates=True) for s in SOLVERS}
    model = models["auto"]
    print(model.summary())
    print(f"Accuracy: {(model.predict(X) == y.to_numpy()).mean():.0%}")
    chance = model.predict_proba([[45, 85]])[0, model.event_index]
    print(f"P(admitted | 45, 85) = {chance:.4f}")
    for solver, fitted in models.items():
        print(f"{solver:10} {fitted.n_iter:3} iterations, cost {fitted.cost:.7f}, {fitted.status}")

    ax = plots.decision_boundary(model, X, y)
    ax.figure.savefig(Path(folder, "admissions-boundary.png"), dpi=110)
    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
    plots.convergence(models, ax=left).get_legend().remove()
    plots.cost_surface(models, ax=right)
    figure.savefig(Path(folder, "admissions-solvers.png"), dpi=100)
    plt.close("all")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    study(*sys.argv[1:])
