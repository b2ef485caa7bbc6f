"""The two sides of `benchmarks.studies`: python -m benchmarks.study_scripts SIDE FOLDER

Each reads its data from the folder, prints what an analyst would read, and leaves its estimates
there. The whole process is timed, so each side imports only what it needs.
"""

import pickle
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

# No interactions or transforms: statsmodels' marginal effects do not see through them.
FORMULAS = [
    ("spector", "GRADE ~ GPA + TUCE + PSI"),
    ("anes96", "vote ~ selfLR + age + educ + income"),
    ("anes96", "vote ~ C(PID) + ClinLR + DoleLR + TVnews"),
    ("fair", "affair ~ rate_marriage + age + yrs_married + children + religious + educ"),
    ("fair", "affair ~ rate_marriage + yrs_married + C(occupation) + C(religious)"),
    ("randhie", "visited ~ lncoins + idp + lpi + fmde + physlm + disea + hlthg + hlthf + hlthp"),
    ("ccard", "OWNRENT ~ AGE + INCOME"),
    ("modechoice", "choice ~ C(mode) + ttme + invc + invt"),
    ("cancer", "target ~ mean_radius + mean_texture"),
    ("cancer", "target ~ worst_area + worst_smoothness + worst_concavity + mean_texture"),
    ("diabetes", "worse ~ age + C(sex) + bmi + bp + s3 + s5"),
    ("iris", "virginica ~ sepal_length + sepal_width"),
]
SOFTMAX = "PID ~ logpopul + selfLR + age + educ + income"
BOOTSTRAP, RESAMPLES = ["selfLR", "age", "educ", "income"], 1000
ALPHAS, LASSO_ALPHA = np.geomspace(1e3, 1e-3, 13), 5.0

Tables = dict[str, pd.DataFrame]
Estimates = Iterator[tuple[str, Any]]  # a series is compared at the peer's labels


def standardised(table: pd.DataFrame) -> tuple[np.ndarray, np.ndarray]:
    X = table.drop(columns="target").to_numpy()
    return (X - X.mean(axis=0)) / X.std(axis=0), table["target"].to_numpy()


def folds(n: int) -> list[tuple[np.ndarray, np.ndarray]]:
    rows = np.arange(n)
    return [(rows[rows % 5 != fold], rows[fold::5]) for fold in range(5)]


def ours(tables: Tables) -> Estimates:
    import jaxlogreg as jlr

    for name, formula in FORMULAS:
        model = jlr.fit_formula(formula, tables[name])
        print(model.summary())
        robust = model.table(cov="HC0").set_index("term")
        effects = model.marginal_effects().set_index("term")
        yield f"{formula}: estimates", robust["estimate"]
        yield f"{formula}: robust errors", robust["std_error"]
        yield f"{formula}: effects", effects["estimate"]
        yield f"{formula}: errors of effects", effects["std_error"]
        yield f"{formula}: predictions", model.predict_proba(tables[name])[:, 1]

    votes = tables["anes96"]
    model = jlr.fit_formula(SOFTMAX, votes)
    print(model.summary())
    yield "softmax", model.predict_proba(votes)

    X, y = standardised(tables["cancer"])
    yield "cross-validation", jlr.fit_cv(X, y, alphas=ALPHAS, l1_ratio=0, cv=folds(len(y))).coef
    yield "lasso", jlr.fit(X, y, alpha=LASSO_ALPHA, l1_ratio=1).coef

    resampled = jlr.bootstrap(votes[BOOTSTRAP], votes["vote"], resamples=RESAMPLES)
    yield "bootstrap", resampled.table()["std_error"].to_numpy()


def theirs(tables: Tables) -> Estimates:
    from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
    from statsmodels.discrete.discrete_model import Logit
    from statsmodels.formula.api import logit, mnlogit

    for name, formula in FORMULAS:
        model = logit(formula, tables[name])
        fit = model.fit(disp=False)
        print(fit.summary())
        robust = model.fit(fit.params, cov_type="HC0", disp=False)
        effects = fit.get_margeff(dummy=True).summary_frame()
        yield f"{formula}: estimates", fit.params
        yield f"{formula}: robust errors", robust.bse
        # A factor's effects are left out: statsmodels changes its columns one at a time.
        plain = effects.filter(tables[name].columns, axis=0)
        yield f"{formula}: effects", plain["dy/dx"]
        yield f"{formula}: errors of effects", plain["Std. Err."]
        yield f"{formula}: predictions", fit.predict(tables[name]).to_numpy()

    votes = tables["anes96"]
    fit = mnlogit(SOFTMAX, votes).fit(disp=False)
    print(fit.summary())
    yield "softmax", fit.predict(votes).to_numpy()

    X, y = standardised(tables["cancer"])
    search = LogisticRegressionCV(
        alphas=ALPHAS, cv=folds(len(y)), scoring="neg_log_loss", solver="newton-cholesky", tol=1e-6
    )
    yield "cross-validation", search.fit(X, y).coef_[0]
    lasso = LogisticRegression(alpha=LASSO_ALPHA, l1_ratio=1, solver="newton-cd", tol=1e-6)
    yield "lasso", lasso.fit(X, y).coef_[0]

    X, y = np.column_stack([np.ones(len(votes)), votes[BOOTSTRAP]]), votes["vote"].to_numpy()
    draws = np.random.default_rng(0).integers(len(y), size=(RESAMPLES, len(y)))
    estimates = [Logit(y[rows], X[rows]).fit(disp=False).params for rows in draws]
    yield "bootstrap", np.std(estimates, axis=0, ddof=1)


if __name__ == "__main__":
    side, folder = sys.argv[1], Path(sys.argv[2])
    tables = {file.stem: pd.read_csv(file) for file in folder.glob("*.csv")}
    estimates = dict({"ours": ours, "theirs": theirs}[side](tables))
    (folder / side).write_bytes(pickle.dumps(estimates))
