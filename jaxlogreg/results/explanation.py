"""Each row's linear predictor, as a baseline and a share for each variable."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from jaxlogreg.inputs.schema import Schema
from jaxlogreg.tabular.encoder import columns_of, term_width


def explain(
    model: Any, means: np.ndarray | None, data: Any, offset: Any, unseen: str, groups: Any
) -> pd.DataFrame:
    """Shares are measured from the `means` of the columns of X, or else from 0."""
    schema, linear = model.schema, np.atleast_2d(model._linear)
    is_blank = np.isnan(model.decision_function(data, offset=offset, unseen=unseen, **groups))
    X, (names, owners) = schema.matrix(data, unseen)[0], _owners(schema)
    n_rows, means = X.shape[0], np.zeros(X.shape[1]) if means is None else means
    others = {}
    if (total := schema.offset(data, offset, n_rows, len(linear))) is not None:
        others["offset"] = total
    if (grouping := schema.grouping) and grouping.kind != "strata":
        named = schema.with_named_columns(data) if grouping.columns else data
        effects = grouping.row_effects(n_rows, named, groups, unseen)
        others |= dict(zip(grouping.names, effects, strict=False))
    labels = list(names)
    for label in ("baseline", *others):
        while label in labels:  # a variable keeps its own name
            label += "_"
        labels.insert(len(labels) * (len(labels) > len(names)), label)

    table = np.empty((n_rows, len(linear), len(labels)))
    for output, theta in enumerate(linear):
        weights = owners * theta[1:, None]
        with np.errstate(invalid="ignore", over="ignore"):
            shares = X @ weights
        table[:, output, 0] = theta[0] + means @ theta[1:]
        shares = shares if isinstance(shares, np.ndarray) else shares.toarray()
        np.subtract(shares, means @ weights, out=table[:, output, 1 : 1 + len(names)])
    for place, values in enumerate(others.values(), 1 + len(names)):
        table[..., place] = values.reshape(table.shape[:2])
    table[is_blank] = np.nan

    index = data.index if isinstance(data, pd.DataFrame) else None
    if len(linear) > 1:
        rows = pd.RangeIndex(n_rows) if index is None else index.to_flat_index()
        index = pd.MultiIndex.from_product([rows, model.classes], names=[rows.name, "class"])
    return pd.DataFrame(table.reshape(-1, len(labels)), index, labels, copy=False)


def _owners(schema: Schema) -> tuple[tuple[str, ...], Any]:
    """The variables, and (columns, variables) how each column is divided: equally among its own."""
    if (encoder := schema.encoder) is None:
        return schema.feature_names, sparse.eye_array(schema.n_columns, format="csr")
    places, entries, start = {name: at for at, name in enumerate(encoder.variables)}, [], 0
    for term in encoder.structure:
        names = columns_of(encoder.factors[index].expression for index, _ in term)
        columns = range(start, start := start + term_width(encoder.factors, term))
        entries += [(own, places[name], 1 / len(names)) for name in names for own in columns]
    *where, shares = np.reshape(entries, (-1, 3)).T
    shape = schema.n_columns, len(places)
    return tuple(places), sparse.csr_array((shares, np.array(where, np.int32)), shape)
