"""Time a model's methods beside its fit, and count what they compile.

Usage: python -m benchmarks.methods [--rows 1000 1000000] [--cpu]
"""

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

import jaxlogreg as jlr
from benchmarks.limits import watch_compilations

FORMULA = "y ~ smoke * race + ns(age, df=3) + income + town"
RESAMPLES = 20


def study(n: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {
            "smoke": rng.integers(2, size=n),
            "race": rng.choice(["white", "black", "other"], n),
            "age": rng.uniform(20, 70, n),
            "income": rng.normal(size=n),
            "town": rng.choice(list("abcdefghij"), n),
            "firm": rng.integers(n // 10, size=n),
            "year": rng.integers(30, size=n),
        }
    )
    eta = data.smoke + (data.age - 45) ** 2 / 400 + data.income / 2 - 1.5
    return data.assign(region=data.firm % 5, y=rng.logistic(size=n) < eta)


def methods(data: pd.DataFrame) -> dict[str, Callable[[], Any]]:
    model, crude = jlr.fit_formula(FORMULA, data), jlr.fit_formula("y ~ smoke", data)
    # Some towns are rare and some incomes missing, and the rows to score have a new town.
    raw = data.assign(income=data.income.mask(data.year == 0))
    raw.loc[:9, "town"] = [f"village {index}" for index in range(10)]
    handling: dict[str, Any] = {"missing": "indicate", "min_level_count": 20}
    pooled, new = jlr.fit_formula(FORMULA, raw, **handling), raw.replace({"town": {"a": "new"}})
    plain = jlr.fit_formula("y ~ smoke + race + age + income + town", data)
    row = data.iloc[0].to_dict()
    effects, smoke = model.marginal_effects, ({"smoke": 1}, {"smoke": 0}, {"race": "black"})
    return {
        "fit_formula": lambda: jlr.fit_formula(FORMULA, data),
        "fit_formula and its first table": lambda: jlr.fit_formula(FORMULA, data).table(),
        "summary": lambda: str(model.summary()),
        "compare": lambda: jlr.compare({"crude": crude, "adjusted": model}).to_latex(),
        "contrast": lambda: model.contrast(*smoke),
        "effects, all variables": effects,
        "effects, a plain variable": lambda: effects(variables="town"),
        "effects, in an interaction": lambda: effects(variables="smoke", scale="ratio"),
        "effects, a spline's step": lambda: effects(variables={"age": 10}),
        "effects, at two values": lambda: effects(variables="smoke", at={"age": [30, 60]}),
        "effects, by 10 groups": lambda: effects(variables="smoke", by="town"),
        "two-way clusters": lambda: model.table(cluster=["firm", "year"]),
        "survey errors": lambda: model.table(cluster="firm", survey_strata="region"),
        f"cluster bootstrap, {RESAMPLES} resamples": lambda: jlr.bootstrap(
            FORMULA, data, cluster="firm", resamples=RESAMPLES
        ).table(),
        "type II tests": lambda: model.drop_terms(type=2),
        "type II tests, Wald": lambda: model.drop_terms(type=2, test="wald"),
        "predict_proba": lambda: model.predict_proba(data),
        "evaluate": lambda: model.evaluate(data, costs={"false_negative": 5}),
        "explain": lambda: model.explain(data),
        "to_sql": model.to_sql,
        "fit with gaps and rare levels": lambda: jlr.fit_formula(FORMULA, raw, **handling),
        "predict with gaps and new levels": lambda: pooled.predict_proba(new),
        "predict one row from a dict": lambda: plain.predict_proba(row),
    }


def best_time(call: Callable[[], Any], clock: Callable[[], float]) -> float:
    """Of as many calls as fit into half a second."""
    times: list[float] = []
    while sum(times) < 0.5 and len(times) < 200:
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[1000, 1_000_000])
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    options = parser.parse_args()
    clock, compiled = time.process_time if options.cpu else time.perf_counter, watch_compilations()
    columns = [
        {name: best_time(call, clock) for name, call in methods(study(n)).items()}
        for n in options.rows
    ]
    print("| Method |", *(f"{n:,} rows (ms) |" for n in options.rows))
    print("|---|" + "---:|" * len(columns))
    for name in columns[0]:
        shown = (1000 * own[name] for own in columns)
        print(f"| {name} |", *(f"{own:,.0f} |" if own >= 100 else f"{own:.3g} |" for own in shown))
    print(f"\nCompilations: {len(compiled)}", *compiled)
    sys.exit(bool(compiled))


if __name__ == "__main__":
    main()
