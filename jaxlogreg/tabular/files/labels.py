"""One spelling for labels that people typed in several ways."""

from collections.abc import Iterable
from string import ascii_lowercase

import polars as pl

# Case is all that tells AA, Aa and aa apart. II is a Roman numeral.
_GENOTYPES = [2 * letter for letter in ascii_lowercase if letter != "i"]


def _trimmed(labels: pl.Series) -> pl.Series:
    return labels.str.normalize("NFC").str.replace_all(r"[\s\x00]+", " ").str.strip_chars()


def _keys(labels: pl.Series) -> pl.Series:
    typed = _trimmed(labels.str.normalize("NFKC"))
    folded = typed.str.to_lowercase()
    folded = typed.zip_with(folded.is_in(_GENOTYPES), folded)
    # A full stop after a label goes; a label that is nothing but dots stays.
    folded = folded.str.replace(r"([^.])\.$", "${1}")
    return folded.str.replace(r"^(-?\d+)\.0+$", "${1}")


class Spellings:
    """Merges labels that differ in case, spaces, Unicode form, or a final full stop or `.0`.

    Each takes its spelling in `levels`, or else its commonest one (of equals, the first in sorted
    order), and keeps it, so that all chunks of a column agree.
    """

    def __init__(self, levels: Iterable[str] = ()) -> None:
        self._levels = pl.Series("label", [str(level) for level in levels], pl.String)
        chosen = pl.DataFrame({"key": _keys(self._levels), "spelling": self._levels})
        self._chosen = chosen.unique("key", keep="first")

    def tidy(self, labels: pl.Series) -> pl.Series:
        seen = labels.alias("label").drop_nulls().value_counts(name="count")
        seen = seen.with_columns(key=_keys(seen["label"]), spelling=_trimmed(seen["label"]))
        commonest = (
            seen.join(self._chosen, on="key", how="anti")
            .group_by("key", "spelling")
            .agg(pl.col("count").sum())
            .sort("count", "spelling", descending=[True, False])
            .unique("key", keep="first")
        )
        self._chosen = pl.concat([self._chosen, commonest.select("key", "spelling")])
        # A model fitted from Python may hold both "a" and "A": exact levels stay as they are.
        changes = (
            seen.select("label", "key")
            .join(self._chosen, on="key")
            .join(self._levels.to_frame(), on="label", how="anti")
            .filter(pl.col("label") != pl.col("spelling"))
        )
        if changes.is_empty():
            return labels
        tidied = labels.alias("label").replace(changes["label"], changes["spelling"])
        return tidied.alias(labels.name)
