"""Who defaults on a card? Usage: python credit_default.py Credit_Data.csv [PICTURE_FOLDER]"""

import math
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import polars as pl

import jaxlogreg as jlr
from jaxlogreg import plots


def study(path: str, folder: str = ".") -> None:
    data = pl.read_csv(path).rename(str.lower)

    figure, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
    for feature, ax in zip(("balance", "income"), axes, strict=True):
        model = jlr.fit_formula(f"default ~ {feature}", data)
        plots.probability_curve(model, data, data["default"], ax=ax)
        crossing = model.crossing(feature, 0.5)
        if not math.isnan(crossing):
            print(f"The probability passes 0.5 at a {feature} of {crossing:,.0f}.")
        else:
            highest = model.predict_proba(data)[:, 1].max()
            print(f"On {feature} alone it never passes 0.5: its highest is {highest:.3f}.")
    figure.savefig(Path(folder, "credit-curves.png"), dpi=100)

    model = jlr.fit_formula("default ~ balance + income + student", data)
    print(model.summary())
    defaulted, chance = data["default"] == "Yes", model.predict_proba(data)[:, 1]
    figure, axes = plt.subplots(1, 3, figsize=(11, 3.4), layout="constrained")
    plots.odds_ratios(model, per={"balance": 100, "income": 10_000}, ax=axes[0])
    plots.roc(defaulted, chance, ax=axes[1])
    plots.calibration(defaulted, chance, bins=50, ax=axes[2])
    figure.savefig(Path(folder, "credit-model.png"), dpi=100)
    plt.close("all")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    study(*sys.argv[1:])
