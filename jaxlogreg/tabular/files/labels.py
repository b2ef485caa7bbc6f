"""One spelling for labels that people typed in several ways."""

import re
import warnings
from collections.abc import Iterable
from string import ascii_lowercase

import polars as pl

from .options import ReadOptions

# Case is all that tells AA, Aa and aa apart. II is a Roman numeral.
_GENOTYPES = [2 * letter for letter in ascii_lowercase if letter != "i"]
# Case means nothing in a word, but may in a code such as A, mW or b2.
_is_word = re.compile(r"[^\W\d_]{3}|^(no|ja|s[iíì]|ok|[-\d]+)$").search


def _trimmed(labels: pl.Series) -> pl.Series:
    return labels.str.normalize("NFC").str.replace_all(r"[\s\x00]+", " ").str.strip_chars()


class Spellings:
    """Merges labels that differ in case, spaces, Unicode form, or a final full stop or `.0`.

    Each takes its spelling in `levels`, or else its commonest one (of equals, the first in sorted
    order), and keeps it, so that all chunks of a column agree. `levels` themselves never change,
    and nor do `exact` labels where there are no levels to follow.
    """

    def __init__(
        self, levels: Iterable[str] = (), options: ReadOptions | None = None, exact: bool = False
    ) -> None:
        self._options = options or ReadOptions()
        known = pl.Series([str(level) for level in levels], dtype=pl.String)
        self._levels, self._is_exact = set(known) - {""}, exact and known.is_empty()
        self._chosen: dict[str, str] = dict(zip(self._keys(known)[::-1], known[::-1], strict=True))

    def _keys(self, labels: pl.Series) -> pl.Series:
        keys = _trimmed(labels.str.normalize("NFKC"))
        if not self._options.match_case:
            folded = keys.str.to_lowercase()
            keys = keys.zip_with(folded.is_in(_GENOTYPES), folded)
        # A full stop after a label goes; a label that is nothing but dots stays.
        return keys.str.replace(r"([^.])\.$", "${1}").str.replace(r"^(-?\d+)\.0+$", "${1}")

    def tidy(self, labels: pl.Series) -> pl.Series:
        """The labels in their chosen spellings, and null for each missing value."""
        seen = labels.alias("label").drop_nulls().value_counts(name="count")
        seen = seen.with_columns(key=self._keys(seen["label"]), typed=_trimmed(seen["label"]))
        seen = seen.sort(pl.col("count").sum().over("typed"), "typed", descending=[True, False])
        changes: dict[str, str | None] = {}
        for label, _, key, typed in seen.iter_rows():
            if label in self._levels or typed in self._levels:
                chosen = label if label in self._levels else typed
            elif not typed or typed in self._options.missing:
                changes[label] = None
                continue
            elif self._is_exact:
                continue
            elif (chosen := self._chosen.setdefault(key, str(typed))) != typed and labels.name:
                pair = f"{labels.name!r} has the labels {chosen!r} and {typed!r}"
                is_code = typed.rstrip(".") != chosen.rstrip(".") and not _is_word(key)
                if is_code and self._options.match_case is None and not self._levels:
                    raise ValueError(
                        f"column {pair}, which is ambiguous. Pass --match-case if they are "
                        "different codes, or --ignore-case if they are one."
                    )
                warnings.warn(f"Column {pair}, which are merged as {chosen!r}.", stacklevel=1)
            if chosen != label:
                changes[label] = chosen
        return labels.alias("label").replace(changes).alias(labels.name) if changes else labels
