import runpy
from pathlib import Path

import numpy as np
import statsmodels.formula.api as smf


def test_the_table_equals_a_peers_fits(capsys):
    found = runpy.run_path(str(Path(__file__).parents[2] / "examples" / "cohort_study.py"))
    printed, cells = capsys.readouterr().out, found["table"].to_frame().loc["smoke: yes"]
    for cell, others in zip(cells, ["", "+ race + age + lwt + ht"], strict=True):
        peer = smf.logit(f"low ~ smoke {others}", found["births"]).fit(disp=0)
        ends = np.exp([peer.params["smoke[T.yes]"], *peer.conf_int().loc["smoke[T.yes]"]])
        assert cell == "{:.2f} ({:.2f}, {:.2f})".format(*ends) and cell in printed
