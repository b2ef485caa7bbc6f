"""A test for each term of a formula."""

from typing import Any

import numpy as np

from jaxlogreg.inference import robust
from jaxlogreg.inference.distributions import ChiSquare
from jaxlogreg.inference.fitted import Fitted, term_columns
from jaxlogreg.inference.hypotheses import columns_test
from jaxlogreg.inference.likelihood_ratio import require_likelihood, single_fits
from jaxlogreg.inference.profile import term_tests
from jaxlogreg.inference.table import Columns

_Tests = tuple[list[list[ChiSquare]], float]
"""For each fit and set of columns; and the errors' degrees of freedom."""


def drop_terms(model: Fitted, kind: int | None, test: str | None, data: Any) -> Columns:
    """A term's test is that for dropping it with its interactions, less that for those alone."""
    if kind not in (None, 2):
        raise ValueError(
            f"type must be 2, or None for only the terms that are in no interaction, not {kind!r}"
        )
    if test not in (None, "lr", "wald"):
        raise ValueError(f"test must be 'lr' or 'wald', not {test!r}")
    known, columns = model.fit_statistics, term_columns(model.schema)
    is_chosen = known.chosen_kind is not None and robust.default_kind(known) != "classical"
    is_wald = test == "wald" or (test is None and is_chosen)
    outer = {name: own for name, own in _interactions(model).items() if kind or not own}
    pairs = [(tuple(sorted((*columns[name], *own))), own) for name, own in outer.items()]
    sets = list(dict.fromkeys(own for pair in pairs for own in pair if own))
    fits, error_df = (_wald_tests if is_wald else _ratio_tests)(model, sets, data)
    tests = []
    for fit in fits:
        found = {(): ChiSquare(0.0, 0, np.nan)} | dict(zip(sets, fit, strict=True))
        for whole, rest in ((found[a], found[b]) for a, b in pairs):
            gain = max(whole.statistic - rest.statistic, 0)
            tests.append(ChiSquare.of(gain, whole.df - rest.df, error_df))
    n_fits = len(model.result.cost)
    labels = {"class": model.classes.repeat(len(outer))} if n_fits > 1 else {}
    labels["term"] = np.tile(np.array(list(outer), object), n_fits)
    if is_wald:
        labels["test"] = np.full(len(tests), "Wald", object)
    return labels | {
        name: np.array([getattr(own, name) for own in tests]) for name in ChiSquare._fields
    }


def _ratio_tests(model: Fitted, sets: list[tuple[int, ...]], data: Any) -> _Tests:
    require_likelihood(model, "likelihood-ratio tests")
    places = [1 + np.array(own) for own in sets]
    return [term_tests(*fit, places) for fit in single_fits(model, data)] if sets else [], np.inf


def _wald_tests(model: Fitted, sets: list[tuple[int, ...]], data: Any) -> _Tests:
    if len(model.result.cost) > 1:
        raise ValueError("One-vs-all models have no Wald tests. Use test='lr', or softmax.")
    chosen = robust.choose(model, data=data)
    return [[columns_test(model, chosen, 1 + np.array(own)) for own in sets]], chosen.df


def _interactions(model: Fitted) -> dict[str, tuple[int, ...]]:
    """For each term, the columns of the interactions that it is a part of."""
    terms, encoder = term_columns(model.schema), model.schema.encoder
    if encoder is None:
        return dict.fromkeys(terms, ())
    parts = {
        ":".join(encoder.factors[index].expression.source for index, _ in term): set(dict(term))
        for term in encoder.structure
    }
    crossed = [name for name in terms if len(parts[name]) > 1]
    return {
        name: tuple(own for other in crossed if parts[name] < parts[other] for own in terms[other])
        for name in terms
    }
