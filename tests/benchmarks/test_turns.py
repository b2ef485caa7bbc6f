"""The sides take turns, each one's best counts, and a wrong answer gets no ratio."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from benchmarks import chart, data, report, studies, sweep_data, turns
from benchmarks.runner import TOO_SLOW, Runner


def trial(seconds, threads=1):
    settings = {"tol": 1e-4, "threads": threads, "processes": 1, "to_float64": False, "stride": 1}
    return {"seconds": seconds, "settings": settings, "gap": 0.0, "fault": ""}


def ours(first, plain, fault="", **compiled):
    return {"first": first, "plain": plain, "gap": 0.0, "fault": fault} | compiled


class Scripted(Runner):
    """Takes each contender's timings from a list, and records who ran."""

    def play(self, **timings):
        self.timings, self.searched, self.timed, self.compiles = timings, [], [], []
        return self.run("small")

    def launch(self, contender, folder, **request):
        if "limit" in request:
            self.searched.append(contender)
            found = {"liblinear": [trial(1.0), trial(3.0, threads=2)], "lbfgs": [trial(1.2)]}
            return (found[contender], "") if contender in found else ([], TOO_SLOW)
        self.timed.append(contender)
        if contender == "ours":
            self.compiles.append(request["compile"])
        return [self.timings[contender].pop(0)], ""


def test_sides_alternate_and_round_one_decides_between_close_peers(tmp_path):
    runner = Scripted(tmp_path, rounds=3)
    row = runner.play(
        ours=[ours(4, 2, compiled=1), ours(2, 3, compiled=0.5), ours(3, 2, compiled=1)],
        liblinear=[trial(9)],
        lbfgs=[trial(8), trial(6), trial(7)],
    )
    assert runner.timed == ["ours", "liblinear", "lbfgs", "ours", "lbfgs", "ours", "lbfgs"]
    assert report.table_row(row) == (
        "| `small` | 2.00 s | 3.0× | 500 ms | 12× "
        "| scikit-learn `lbfgs`, tol 1e-04, 1 thread | 6.00 s |"
    )
    assert "`compile=True`: `small`" in report.notes([row])
    first, warm = chart.draw([row, {"workload": "a9a", "skipped": "no data"}]).axes
    assert [bar.get_width() + 1 for axes in (first, warm) for bar in axes.patches] == [3, 12]


def test_the_search_is_remembered(tmp_path):
    for retune, n_searched in [(False, 5), (False, 0), (True, 5)]:
        runner = Scripted(tmp_path, only="search", retune=retune)
        assert runner.play()["fastest"]["peer"] == "liblinear"
        assert (len(runner.searched), runner.timed) == (n_searched, [])


def test_compiling_is_dropped_when_it_loses_or_is_switched_off(tmp_path):
    runner = Scripted(tmp_path, only="ours", rounds=2)
    assert runner.play(ours=[ours(1, 1, compiled=2), ours(1, 1)])["ours"]["seconds"] == 1
    assert (runner.compiles, runner.searched) == ([True, False], [])
    runner.compile = False
    runner.play(ours=[ours(1, 1), ours(1, 1)])
    assert runner.compiles == [False, False]


def test_one_wrong_answer_gets_no_ratio(tmp_path):
    row = Scripted(tmp_path, rounds=2).play(
        ours=[ours(1, 1), ours(1, 1, "cost")], liblinear=[trial(1), trial(1)], lbfgs=[trial(2)]
    )
    assert "failed: cost" in report.table_row(row)
    assert "×" not in report.table_row(row)


def test_in_turns_alternates_and_keeps_the_least():
    clock = iter([5, 2, 3, 4])
    assert turns.in_turns([clock.__next__, clock.__next__], rounds=2) == [3, 2]


@pytest.mark.parametrize(
    "make", [data.many, data.shared, data.groups, data.cross_validation, sweep_data.narrow_path]
)
def test_the_tiny_fit_has_the_same_job_and_another_shape(make):
    problem = make(0.001)
    tiny = data.tiny(problem)
    (X, y), (large, _) = tiny.member(0), problem.member(0)
    assert tiny.job == problem.job
    assert X.shape[0] == len(y) and X.shape[1] != large.shape[1]


def test_the_tiny_fit_has_the_same_kind_of_input():
    problem = data.dense(200, 5, 0.5, 1, "float32")
    problem.X = sparse.csr_matrix(problem.X)
    X = data.tiny(problem).X
    assert (X.format, X.dtype) == ("csr", np.float32)


def test_studies_compare_estimates_by_term():
    theirs = {"fit": pd.Series({"a": 1.0, "b": 2.0}), "bootstrap": np.ones(2)}
    same = {"fit": pd.Series({"b": 2.0, "c": 5.0, "a": 1.0}), "bootstrap": np.full(2, 1.05)}
    assert studies.disagreements(same, theirs) == []
    for wrong in ({"a": 1.0}, {"a": 1.0, "b": 2.01}, {"a": 1.0, "b": np.nan}):
        assert studies.disagreements(same | {"fit": pd.Series(wrong)}, theirs) == ["fit"]
