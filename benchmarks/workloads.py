"""Each workload's data and plausible peers."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from benchmarks import data, sweep_data
from benchmarks.problem import Problem


@dataclass(frozen=True)
class Workload:
    make: Callable[[float], Problem]
    peers: str  # keys of `peers.PEERS`, the expected fastest first
    stride: int = 1  # peers that loop fit one model in this many, and their time is scaled up
    call: str = ""  # a key of `ours.CALLS`, where it is not the job's usual call
    patience: float = math.inf  # seconds, after which a peer's trial is abandoned


DENSE = {
    "tall": ((1_000_000, 50, 0.8), "newton-cholesky onedal lbfgs glum"),
    "tall-easy": ((1_000_000, 50, 0.0), "onedal lbfgs newton-cholesky"),
    "wide": ((100_000, 500, 0.8), "lbfgs onedal newton-cg newton-cholesky"),
    "medium": ((10_000, 30, 0.8), "newton-cholesky onedal lbfgs glum newton-cg"),
    "small": ((200, 5, 0.5), "liblinear newton-cholesky lbfgs onedal glum"),
}

WORKLOADS = {
    name: Workload(partial(data.dense, *shape), peers) for name, (shape, peers) in DENSE.items()
} | {
    "letter-ovr": Workload(partial(data.letter, "ovr"), "newton-cholesky glum liblinear"),
    "letter-softmax": Workload(partial(data.letter, "softmax"), "newton-cholesky newton-cg"),
    "mnist-ovr": Workload(partial(data.mnist, "ovr"), "onedal liblinear newton-cg lbfgs"),
    "mnist-softmax": Workload(partial(data.mnist, "softmax"), "newton-cg onedal lbfgs"),
    "many": Workload(data.many, "statsmodels newton-cholesky", stride=5),
    "shared": Workload(data.shared, "newton-cholesky onedal lbfgs", stride=5),
    "a9a": Workload(partial(data.libsvm, "a9a.gz", "binary"), "glum liblinear newton-cholesky"),
    "w8a": Workload(
        partial(data.libsvm, "w8a.gz", "binary"), "liblinear glum newton-cg newton-cholesky"
    ),
    "news20-ovr": Workload(
        partial(data.libsvm, "news20.bz2", "ovr", unit_rows=True), "liblinear newton-cg lbfgs"
    ),
    "golub-path": Workload(data.golub_path, "adelie glmnet newton-cd"),
    "tall-path": Workload(data.tall_path, "adelie glmnet newton-cd"),
    "wide-path": Workload(data.wide_path, "adelie glmnet"),
    "groups": Workload(data.groups, "statsmodels"),
    "bootstrap": Workload(data.bootstrap, "statsmodels", stride=10),
    "scan": Workload(data.scan, "statsmodels", stride=100),
    "flights-glum": Workload(data.flights, "glum-formula"),
    "flights-statsmodels": Workload(data.flights, "statsmodels-formula"),
    "tall-table": Workload(partial(data.dense, 1_000_000, 50, 0.8, job="table"), "statsmodels"),
    "firth": Workload(partial(data.dense, 20_000, 30, 0.8, job="firth"), "firthmodels"),
    "cv": Workload(data.cross_validation, "cv-newton-cholesky cv-lbfgs"),
}


def _shape(n: int, d: int, peers: str, **options: Any) -> Workload:
    return Workload(partial(data.dense, n, d, 0.5), peers, **options)


_NARROW, _WIDE = "newton-cholesky lbfgs", "lbfgs newton-cg liblinear"
_INTERFACES = ["frame", "estimator", "solve", "newton", "newton-cg", "lbfgs", "bfgs", "cg", "gd"]
SWEEP = {
    "100x2": _shape(100, 2, "liblinear lbfgs"),
    "2000x15": _shape(2000, 15, "liblinear " + _NARROW),
    "100000x2": _shape(100_000, 2, _NARROW),
    "10000000x5": _shape(10_000_000, 5, "onedal " + _NARROW),
    "3000x200": _shape(3000, 200, "onedal " + _NARROW),
    "5000x2000": _shape(5000, 2000, _WIDE),
    "200x20000": _shape(200, 20_000, _WIDE),
    "heavy-tails": Workload(sweep_data.heavy_tails, "newton-cholesky glum"),
    "1-in-10000": Workload(sweep_data.very_rare_events, "onedal " + _NARROW),
    "nearly-separable": Workload(sweep_data.nearly_separable, _NARROW),
    "covertype": Workload(sweep_data.covertype, "newton-cholesky"),
    "mammography": Workload(sweep_data.mammography, "liblinear " + _NARROW),
    "mushrooms": Workload(partial(data.libsvm, "mushrooms", "binary"), "liblinear newton-cg"),
    "bibtex": Workload(sweep_data.bibtex, "liblinear newton-cg"),
    "lasso": Workload(sweep_data.one_lasso, "newton-cd adelie", call="lasso"),
    "narrow-path": Workload(sweep_data.narrow_path, "adelie glmnet"),
    "table": Workload(partial(data.dense, 3000, 10, 0.5, job="table"), "statsmodels"),
} | {call: _shape(60_000, 25, _NARROW, call=call) for call in _INTERFACES}
WORKLOADS |= {f"sweep/{name}": workload for name, workload in SWEEP.items()}

# Rows, columns, correlation, density, and the last alpha as a share of the first.
LASSOS = {
    "50x30": (50, 30, 0.3, 1, 0.1),
    "700x90-strong": (700, 90, 0.85, 1, 0.002),
    "100000x20": (100_000, 20, 0.3, 1, 0.002),
    "3000x400-strong": (3000, 400, 0.7, 1, 0.01),
    "150x8000-strong": (150, 8000, 0.8, 1, 0.03),
    "200x50000": (200, 50_000, 0.3, 1, 0.05),
    "1500x3000-few": (1500, 3000, 0.3, 1, 0.5),
    "5000x3500": (5000, 3500, 0.3, 1, 0.02),
    "4000x10000-sparse": (4000, 10_000, 0, 0.005, 0.02),
    "60000x2500-sparse": (60_000, 2500, 0, 0.004, 0.003),
}
for name, arguments in LASSOS.items():
    for kind, count, call in [("path", 100, ""), ("l1", 1, "lasso")]:
        make = partial(sweep_data.lasso, *arguments, count)
        WORKLOADS[f"{kind}/{name}"] = Workload(make, "adelie glmnet", call=call, patience=8)

# Models, rows and columns.
BATCHES = [(10, 100, 3), (10, 20_000, 30), (300, 1000, 20), (3000, 400, 40), (100_000, 60, 2)]
WORKLOADS |= {
    f"batch/{k}x{n}x{d}": Workload(partial(sweep_data.batch, k, n, d), "statsmodels", 1 + k // 1000)
    for k, n, d in BATCHES
}

# Variants show that the speed does not rest on convenient data.
WORKLOADS |= {
    f"{name}:{variant}": replace(
        WORKLOADS[name],
        make=partial(data.dense, *shape, variant=variant),
        peers=" ".join(peers.split()[:2]),
    )
    for name, (shape, peers) in DENSE.items()
    for variant in data.VARIANTS
}
