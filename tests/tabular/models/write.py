"""Wrote this folder's files, with the jaxlogreg of commit 5dc9066 on the path.

That code read each formula differently from R. The files must keep their answers, so do not
write them again with later code.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import jaxlogreg as jlr

FORMULAS = {
    "nesting": "y ~ x %in% a",
    "precedence": "y ~ I(x * k %/% 2) + scale(z * k %% 3) + I(2 * k %in% c(4, 5))",
    "offset": "y ~ x + offset(z / k %% 3)",
    "intercept": "y ~ a * (z - 1)",
    "booleans": "y ~ flag + x:I(z > 5) + z:flag - 1",
    "reference": "y ~ relevel(factor(k), ref=2) + C(t > 0, contr.treatment(base=TRUE))",
}

if __name__ == "__main__":
    folder = Path(__file__).parent
    stored = json.loads((folder.parent / "random_formulas.json").read_text())
    data, answers = pd.DataFrame(stored["data"]), {}
    new = data.drop(columns="y").head(8)
    for name, formula in FORMULAS.items():
        model = jlr.fit_formula(formula, data, alpha=0.01)
        model.save(folder / f"{name}.v1.jlr")
        answers[name] = [model.feature_names, np.asarray(model.predict_proba(new)).tolist()]
    text = json.dumps({"new": new.to_dict("list"), "answers": answers})
    (folder / "answers.json").write_text(text + "\n")
