"""What `import jaxlogreg` offers. The first use of a name that needs JAX loads it all."""
# ruff: noqa: F401

# These come first and whole: a thread that enters one by a submodule can meet another halfway.
import jax

import jaxlogreg.families.derivatives

# isort: split
import jaxlogreg.analytic as analytic  # `from` would ask the package, which asks this module
from jaxlogreg.analytic import check_gradient
from jaxlogreg.exceptions import ConvergenceWarning, SeparationWarning
from jaxlogreg.families import Family
from jaxlogreg.families.logit import sigmoid
from jaxlogreg.fitting.bootstrap import Bootstrap, bootstrap
from jaxlogreg.fitting.cross_validation import fit_cv
from jaxlogreg.fitting.groups import fit_groups
from jaxlogreg.fitting.many import fit_many
from jaxlogreg.fitting.path import fit_path
from jaxlogreg.fitting.scan import scan
from jaxlogreg.fitting.single import fit, fit_formula
from jaxlogreg.fitting.solve import Solution, solve
from jaxlogreg.fitting.stream import fit_stream
from jaxlogreg.inputs.hosts import shard_rows
from jaxlogreg.objective.cost import (
    cost,
    decide,
    gradient,
    hessian,
    linear_predictor,
    log_likelihood,
    probability,
)
from jaxlogreg.results.comparison import lr_test
from jaxlogreg.results.loading import load
from jaxlogreg.results.mixed import MixedModels
from jaxlogreg.results.model import Model
from jaxlogreg.results.models import Models
from jaxlogreg.results.side_by_side import Comparison, compare
from jaxlogreg.solvers.history import History
from jaxlogreg.solvers.status import Status
