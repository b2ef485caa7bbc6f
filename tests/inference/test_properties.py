import pickle
import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import optax
import pandas as pd
import pytest
from scipy import linalg, optimize, sparse, special, stats

import jaxlogreg as jlr
from jaxlogreg import lr_test
from tests import reference

close = partial(np.testing.assert_allclose, rtol=2e-6, atol=1e-8)
STATISTICS = ("log_likelihood", "deviance", "null_deviance", "aic", "bic", "n_obs", "pseudo_r2")


def same(first, second, **tolerance):
    pd.testing.assert_frame_equal(first, second, **{"rtol": 1e-5, "atol": 1e-8, **tolerance})


@pytest.mark.parametrize(("target", "trials"), [("y", None), ("wins", "trials"), ("k", None)])
def test_whole_weights_equal_repeated_rows(frame, target, trials):
    formula, rows = f"{target} ~ x + z + g", frame.index.repeat(frame.copies)
    weighted = jlr.fit_formula(
        formula, frame, weights="copies", trials=trials, weight_kind="frequency"
    )
    repeated = jlr.fit_formula(formula, frame.loc[rows], trials=trials)
    for cov in (None, "HC0", "HC1", "HC2", "HC3"):
        same(weighted.table(cov), repeated.table(cov))
    same(weighted.table("HC1", frame.school), repeated.table("HC1", frame.school[rows]))
    same(weighted.marginal_effects(), repeated.marginal_effects())
    for name in STATISTICS:
        close(getattr(weighted, name), getattr(repeated, name))
    for name in ("residuals", "leverage", "cooks_distance"):
        close(getattr(weighted, name)()[rows], getattr(repeated, name)(), atol=1e-6)


def test_sampling_weights_give_sandwich_errors_at_any_scale(frame, X, r):
    model, scaled = (jlr.fit(X, frame.y, weights=frame.w * scale) for scale in (1, 1234.5))
    close(model.table().std_error, r["sampling"]["robust"]["HC0"])
    for cov in (None, "classical", "HC1", "HC3"):
        same(model.table(cov), scaled.table(cov))
    assert "sandwich (HC0)" in str(model.summary())
    assert "Likelihood-ratio" not in str(model.summary())
    for refused in (model.drop_terms, partial(model.table, ci="profile")):
        with pytest.raises(ValueError, match=r"[Ss]ampling"):
            refused()
    by_class = jlr.fit(X, frame.y, class_weight={0: 1, 1: 3})
    same(by_class.table(), jlr.fit(X, frame.y, weights=0.5 + frame.y).table("HC0"))


def test_a_far_origin_changes_only_the_intercept(frame, X):
    shift = np.array([1e7, 2000, 0, 0])
    near, far = jlr.fit(X, frame.y), jlr.fit(X + shift, frame.y)
    for options in ({}, {"cov": "HC3"}, {"cluster": frame.school}):
        same(near.table(**options)[1:], far.table(**options)[1:])
    close(near.predict_interval(X), far.predict_interval(X + shift))
    same(near.marginal_effects(), far.marginal_effects())


def test_softmax_leverage_and_its_errors_follow_their_definitions(softmax, frame, X):
    fitted, V = softmax.predict_proba(frame)[:, 1:], softmax.covariance()
    residuals = np.column_stack([frame.k == "q", frame.k == "r"]) - fitted
    scores, leverage = {"HC2": [], "HC3": []}, []
    for z, p, residual in zip(reference.with_ones(X), fitted, residuals, strict=True):
        Z, root = np.kron(np.eye(2), z), linalg.sqrtm(np.diag(p) - np.outer(p, p))
        left = np.eye(2) - root @ Z @ V @ Z.T @ root
        leverage.append(2 - np.trace(left))
        for kind, matrix in (("HC2", linalg.sqrtm(left)), ("HC3", left)):
            scores[kind].append(Z.T @ root @ np.linalg.solve(root @ matrix, residual))
    close(softmax.leverage(), leverage)
    for kind, rows in scores.items():
        close(softmax.covariance(kind), V @ np.transpose(rows) @ rows @ V)
    close((softmax.residuals() ** 2).sum(), softmax.deviance)


def test_softmax_null_model_keeps_the_offset(frame, X):
    offset, y = np.column_stack([frame.o, -3 * frame.o, frame.w]), frame.k.factorize(sort=True)[0]

    def deviance(intercept):
        return -2 * special.log_softmax(offset + intercept, 1)[np.arange(len(y)), y].sum()

    close(jlr.fit(X, y, offset=offset).null_deviance, optimize.minimize(deviance, [0, 0, 0]).fun)


def test_one_vs_all_has_a_binary_table_for_each_class(frame, X):
    model = jlr.fit(X, frame.k, multiclass="ovr")
    for index, label in enumerate("pqr"):
        binary = jlr.fit(X, frame.k == label)
        for options in ({}, {"cov": "HC2"}, {"cluster": frame.school}):
            own = model.table(**options).query("`class` == @label").reset_index(drop=True)
            same(own.drop(columns="class"), binary.table(**options))
        close(model.null_deviance[index], binary.null_deviance)
        close(model.leverage()[:, index], binary.leverage())
        close(
            model.marginal_effects().std_error[4 * index :][:4], binary.marginal_effects().std_error
        )
    assert "Deviance, q against the rest" in str(model.summary())


def test_aliased_and_separated_terms_leave_the_others_as_without_them(frame, X):
    y, flag = frame.y.to_numpy(), np.zeros(len(X))
    flag[np.flatnonzero(y)[:5]] = 1
    with pytest.warns(jlr.SeparationWarning):
        model = jlr.fit(np.column_stack([X[:, :2], 1 - X[:, 0], flag]), y)
    table, rest = model.table(), jlr.fit(X[flag == 0, :2], y[flag == 0])
    same(table[:3], rest.table())
    same(model.table("HC3")[:3], rest.table("HC3"))
    assert table.iloc[3, 1:].isna().all()
    assert table.estimate[4] == np.inf and table.iloc[4, 2:].isna().all()
    assert "earlier terms: x2" in str(model.summary())
    assert "infinite estimates: x3" in str(model.summary())
    _, low, _ = model.predict_interval([[0, 2, 1, 0], [0, 2, 1, 1]])
    close(low, [rest.predict_interval([0, 2]).low[0], np.nan])
    with pytest.raises(ValueError, match="'x3' is aliased or separated"):
        model.wald_test("x3")


def test_a_separated_first_level_leaves_the_slopes_their_errors(frame):
    with pytest.warns(jlr.SeparationWarning):
        model = jlr.fit_formula("y ~ x + z + g", frame.assign(y=frame.y * (frame.g != "a")))
    rest = jlr.fit_formula("y ~ x + z + g", frame[frame.g != "a"])
    same(model.table()[1:3], rest.table()[1:3])
    same(model.table("HC0")[1:3], rest.table("HC0")[1:3])


def test_complete_separation_has_a_summary_and_no_errors():
    with pytest.warns(jlr.SeparationWarning):
        model = jlr.fit([[-3], [-2], [-1], [1], [2], [3]], [0, 0, 0, 1, 1, 1])
    close(model.table().estimate, [np.nan, np.inf])
    assert model.table().p_value.isna().all() and "separated" in str(model.summary())
    close([model.deviance, model.null_deviance], [0, 12 * np.log(2)])


def test_a_separated_softmax_term_leaves_the_others_their_errors(frame, X):
    flag = (frame.k == "q") & (frame.x > 1)
    with pytest.warns(jlr.SeparationWarning):
        table = jlr.fit(np.column_stack([X[:, :3], flag]), frame.k).table()
    rest = jlr.fit(X[~flag, :3], frame.k[~flag]).table()
    same(table[table.term != "x3"].reset_index(drop=True), rest)


def test_penalised_and_unconverged_models_give_no_p_values(frame, X):
    with pytest.warns(jlr.ConvergenceWarning):
        early = jlr.fit(X, frame.y, max_iter=1)
    for model, cause in ((jlr.fit(X, frame.y, alpha=1), "penalty"), (early, "not converge")):
        table = model.table()
        close(table.estimate, model.theta)
        assert table.iloc[:, 2:].isna().all().all()
        assert cause in str(model.summary()) and "p =" not in str(model.summary())
        for refused in (model.drop_terms, partial(model.table, "HC0"), model.marginal_effects):
            with pytest.raises(ValueError, match=cause):
                refused()


def test_firth_tests_use_the_penalised_likelihood(frame, X):
    y, Z = frame.y.to_numpy(), reference.with_ones(X)

    def penalised(theta):
        cost, _, hessian = reference.derivatives(np.pad(theta, (0, 5 - len(theta))), Z[:, 1:], y)
        return 2 * cost - np.linalg.slogdet(hessian)[1]

    rise = (
        optimize.minimize(penalised, np.zeros(4)).fun
        - optimize.minimize(penalised, np.zeros(5)).fun
    )
    model = jlr.fit(X, y, firth=True)
    close(model.table(ci="profile").p_value[4], stats.chi2.sf(rise, 1), rtol=1e-5)
    close(lr_test(jlr.fit(X[:, :3], y, firth=True), model).statistic, rise, rtol=1e-5)


def test_a_pickled_model_keeps_its_table_and_takes_data_for_the_rest(frame, X):
    model = jlr.fit(X, frame.y, weights=frame.copies, weight_kind="frequency")
    # An optax optimiser holds closures, which cannot be pickled.
    model = replace(model, settings=replace(model.settings, solver=optax.lbfgs()))
    content = pickle.dumps(model)
    assert X[:3].tobytes() not in content
    copy = pickle.loads(content)
    assert copy.data is None and str(copy.summary()) == str(model.summary())
    same(copy.table("HC3", data=(X, frame.y, frame.copies)), model.table("HC3"))
    with pytest.raises(ValueError, match="data="):
        copy.table("HC3")
    with pytest.raises(ValueError, match="not what the model was fitted on"):
        copy.table("HC3", data=(X, frame.y))


def test_rows_left_out_are_counted_and_left_out_of_clusters(frame):
    holed = frame.assign(x=frame.x.mask(frame.index % 40 == 0))
    model, complete = (jlr.fit_formula("y ~ x + z + g", own) for own in (holed, holed.dropna()))
    assert "117 (3 rows with missing values left out)" in str(model.summary())
    same(model.table(cluster=holed.school), complete.table(cluster=holed.dropna().school))


def test_crossing(plain, frame):
    a, x, z, b, _ = plain.theta
    close(plain.crossing("x", at={"z": 2, "g": "b"}), -(a + 2 * z + b) / x)
    close(plain.crossing("x", 0.6, {"g": "a"}), (np.log(1.5) - a - z * frame.z.mean()) / x)
    assert np.isnan(plain.crossing("x", 0.9999))
    curved = jlr.fit_formula("y ~ x + log(z) + g", frame)
    found = curved.crossing("z", at={"x": 0, "g": "a"}, within=np.array([1e-3, 1e3]))
    close(found, np.exp(-curved.intercept / curved.coef[1]))


def test_a_row_of_a_frame_is_matched_by_name(plain, frame):
    numeric = jlr.fit(frame[["x", "z", "w", "o"]], frame.y)
    for model, names in ((numeric, ["o", "w", "z", "x"]), (plain, ["g", "z", "x"])):
        row = frame[names].iloc[0]
        close(model.predict_proba(row), model.predict_proba(frame[:1]))
        close(model.predict_interval(row), model.predict_interval(frame[:1]))
        with pytest.raises(ValueError, match="no column 'x'"):
            model.predict_proba(row.rename({"x": "other"}))


def test_effects_through_interactions_need_no_frame_and_jumps_have_no_slope(frame):
    model = jlr.fit_formula("y ~ x * z + I(x^2)", frame)
    chances, (_, x, _, square, product) = model.predict_proba(frame), model.theta
    slopes = chances.prod(1) * (x + 2 * square * frame.x + product * frame.z)
    close(model.marginal_effects().estimate[0], slopes.mean())
    stepped = jlr.fit_formula("y ~ x + I(x > 0) + g", frame).marginal_effects()
    assert stepped.estimate.isna().tolist() == [True, False, False]


def test_lr_test_refuses_models_that_cannot_be_compared(plain, frame):
    for smaller, cause in [
        (plain, "more parameters"),
        (jlr.fit_formula("y ~ x + w", frame), "not nested"),
        (jlr.fit_formula("y ~ x + z", frame[1:]), "same rows"),
        (jlr.fit_formula("y ~ x + z", frame.assign(y=frame.y.to_numpy()[::-1])), "same rows"),
        (jlr.fit_formula("y ~ x + z", frame, alpha=1), "penalty"),
    ]:
        with pytest.raises(ValueError, match=cause):
            lr_test(smaller, plain)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.table(cov="hc9"), "cov must be"),
        (lambda m: m.table(ci="exact"), "ci must be"),
        (lambda m: m.table(level=95), "level must be"),
        (lambda m: m.table(cluster=[1, 2]), "each of the 120 rows"),
        (lambda m: m.table(cluster=[1] * 120), "two clusters"),
        (lambda m: m.table(cluster=["a"] * 119 + [None]), "row 119"),
        (lambda m: m.table("HC3", cluster=range(120)), "With cluster"),
        (lambda m: m.table("HC0", ci="profile"), "robust"),
        (lambda m: m.wald_test("G"), "Did you mean 'g'"),
        (lambda m: m.wald_test(["x", "x"]), "depend on one another"),
        (lambda m: m.crossing("g"), "categorical"),
        (lambda m: m.residuals("odd"), "kind must be"),
    ],
)
def test_bad_options_name_their_cause(plain, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(plain)


def test_names_stay_text(frame, X):
    columns = pd.DataFrame(X, columns=["<script>", "a\x1b[2J\nb", "\u202ez", "$x$"])
    summary = jlr.fit(columns, frame.y.map({0: "no", 1: "yes\x07<b>"})).summary()
    assert all(line.isprintable() for line in str(summary).split("\n"))
    assert r"a\x1b[2J\nb" in str(summary) and r"yes\x07<b> (against no)" in str(summary)
    html = summary._repr_html_()
    assert "&lt;script&gt;" in html and "<script>" not in html and "<b>" not in html


def test_large_sparse_and_dense_data_agree_with_plain_numpy():
    X, y = reference.simulate(30_000, 40)
    X[:, 1:] *= np.random.default_rng(1).random((len(X), 39)) < 0.1
    Z, clusters = reference.with_ones(X), np.arange(len(X)) % 100
    for matrix in (X, sparse.csr_array(X)):
        model = jlr.fit(matrix, y)
        V, p = (
            np.linalg.inv(reference.derivatives(model.theta, X, y)[2]),
            special.expit(Z @ model.theta),
        )
        close(model.covariance(), V, atol=1e-14)
        hat, pulls = p * (1 - p) * (Z @ V * Z).sum(1), (y - p)[:, None] * Z @ V
        close(model.table("HC3").std_error, np.linalg.norm(pulls / (1 - hat[:, None]), axis=0))
        sums = pulls.reshape(-1, 100, 41).sum(0)
        close(model.covariance(cluster=clusters), sums.T @ sums * 100 / 99, atol=1e-14)


def test_summary_and_save_import_no_heavy_library(tmp_path):
    script = f"""
import sys, jaxlogreg
model = jaxlogreg.fit([[0], [0], [1], [1], [1]], [0, 1, 0, 1, 1])
before = set(sys.modules)
str(model.summary()), model.rows(), model.save({str(tmp_path / "model")!r})
assert "pandas" not in sys.modules
assert not [name for name in set(sys.modules) - before if name.startswith("scipy")]
"""
    subprocess.run([sys.executable, "-c", script], check=True)
