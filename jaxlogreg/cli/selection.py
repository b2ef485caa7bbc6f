"""Which columns of a file play which part in a fit."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from jaxlogreg.cli.options import Columns, Errors
from jaxlogreg.tabular.files import resolve_column
from jaxlogreg.tabular.files.names import IndexName
from jaxlogreg.tabular.group_terms import GroupTerms, split_groups
from jaxlogreg.tabular.levels import suggest
lazy from jaxlogreg.tabular.encoder import columns_of
lazy from jaxlogreg.tabular.expressions import Expression
lazy from jaxlogreg.tabular.syntax import called_name, parse
lazy from jaxlogreg.tabular.terms import expand_terms, split_arguments, split_sides


@dataclass(frozen=True)
class Selection:
    """`roles` names the columns of weights, trials and offset. `used` is all that must be read.

    With a formula, `features` are the columns that it may name, and `target` is None unless the
    response is a plain column. `ids` are the columns that do nothing but name the formula's
    `groups`, and `order` has an ordinal target's labels. No row may lack what is `required`.
    """

    target: str | None
    formula: str | None
    features: list[str]
    roles: dict[str, str]
    clusters: list[str]
    survey_strata: str | None
    text: list[str]
    used: list[str]
    groups: GroupTerms | None
    ids: list[str]
    order: list[str]
    required: list[str]

    @property
    def reading(self) -> dict[str, Any]:
        """The arguments that make a file's reader give these columns."""
        ranked = {str(self.target): self.order} if self.order else {}
        texts: dict[str, list[str]] = {name: [] for name in (*self.text, *self.ids)} | ranked
        return {"columns": self.used, "text_columns": texts, "number_columns": self.roles.values()}


def listed_columns(names: Sequence[str], given: Iterable[str] | None) -> list[str]:
    """The columns in options such as `--drop a,b --drop c`. A name may hold a comma itself."""
    parts = (
        part for text in given or () for part in ([text] if text in names else text.split(","))
    )
    return list(dict.fromkeys(resolve_column(names, part.strip()) for part in parts if part))


def select(names: Sequence[str], columns: Columns, errors: Errors, keeps_gaps: bool) -> Selection:
    if columns.formula and (columns.target or columns.features):
        raise ValueError("--formula names the target and the features: leave those options out.")
    if not (columns.formula or columns.target):
        raise ValueError(
            "Say what to predict, with --target or --formula. The columns are "
            f"{', '.join(map(repr, names[:20]))}{', ...' if len(names) > 20 else '.'}"
        )
    given = {"weights": columns.weights, "trials": columns.trials, "offset": columns.offset}
    roles = {role: resolve_column(names, name) for role, name in given.items() if name}
    clusters = listed_columns(names, errors.cluster)
    strata = resolve_column(names, errors.survey_strata) if errors.survey_strata else None
    required = [*roles.values(), *clusters, *filter(None, [strata])]
    dropped = set(listed_columns(names, columns.drop))
    spare = [name for name in names if name not in {*dropped, *required}]
    spare = [name for name in spare if not isinstance(name, IndexName)]
    groups, ids = None, []
    if columns.formula:
        rest, groups = split_groups(columns.formula)
        grouped = list(dict.fromkeys(n for own in groups.columns for n in own)) if groups else []
        target, used, needed = _formula_columns(rest, names, [n for n in spare if n not in grouped])
        _require_columns(grouped, names)
        ids = [name for name in grouped if name not in {*used, *roles.values()}]
        used += ids
        needed += grouped
        features = list(dict.fromkeys([*spare, *used, *roles.values()]))
    else:
        target = resolve_column(names, columns.target or "")
        chosen = listed_columns(names, columns.features)
        if target in chosen:
            raise ValueError(f"The target {target!r} is also among the --features.")
        features = [name for name in chosen or spare if name != target and name not in dropped]
        if not features:
            raise ValueError(f"There is no column to predict {target!r} from.")
        used, needed = [target, *features], [target]
    used = list(dict.fromkeys([*used, *required]))
    required = list(dict.fromkeys([*needed, *required])) if keeps_gaps else used
    text = listed_columns(names, columns.text)
    order = _listed_order(columns.order or [])
    if order and target is None:
        raise ValueError("--order needs a plain column on the left side of --formula.")
    text = [name for name in text if not (order and name == target)]
    return Selection(
        target,
        columns.formula,
        features,
        roles,
        clusters,
        strata,
        text,
        used,
        groups,
        ids,
        order,
        required,
    )


def _listed_order(given: list[str]) -> list[str]:
    """Labels that hold commas come one to an option."""
    order = [label.strip() for label in (given[0].split(",") if len(given) == 1 else given)]
    if given and (len(order) < 2 or len(set(order)) < len(order) or "" in order):
        raise ValueError("--order must list two or more labels, each once, as in low,mid,high.")
    return order


def _require_columns(wanted: Iterable[str], names: Sequence[str]) -> None:
    for name in wanted:
        if name not in names:
            raise ValueError(f"There is no column {name!r}. {suggest(name, names)}")


def response_columns(response: str, names: Sequence[str]) -> list[str]:
    """The columns behind a formula's left side, such as `delay > 15` or `cbind(won, lost)`."""
    if response in names:
        return [response]
    parts = split_arguments(response) if called_name(parse(response)) == "cbind" else [response]
    return [name for part in parts for name in Expression.parse(part, names, {}).columns]


def _formula_columns(
    formula: str, names: Sequence[str], spare: Sequence[str]
) -> tuple[str | None, list[str], list[str]]:
    """The target, all columns in use, and those of them in which no gap can be filled."""
    left, right = split_sides(formula)
    response = response_columns(left, names)
    dot = [name for name in spare if name not in response]
    terms = expand_terms(right, lambda source: Expression.parse(source, names, {}), dot)
    used = [*response, *columns_of([*terms.expressions, *terms.offsets])]
    _require_columns(used, names)
    target = left.strip("`") if left.strip("`") in names else None
    return target, used, [*response, *columns_of(terms.offsets)]
