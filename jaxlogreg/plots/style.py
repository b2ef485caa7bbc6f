"""What the pictures share."""

from typing import Any

from matplotlib.axes import Axes
lazy import matplotlib.pyplot as plt

# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#333333")
MARKERS = "o^sDvPX*"
GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "linestyle": "--", "zorder": 1}
SIZE = (5.6, 4.0)


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def marker(index: int) -> str:
    return MARKERS[index % len(MARKERS)]


def plain(label: Any, longest: int = 44) -> str:
    """A name from the data as text: Matplotlib would read what is between two $ as TeX."""
    text = "".join(char if char.isprintable() else " " for char in str(label))
    if len(text) > longest:
        text = f"{text[: longest // 2]}…{text[1 - longest // 2 :]}"
    # A legend skips a label that starts with an underscore.
    return " " * text.startswith("_") + text.replace("$", r"\$")


def prepare(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    if ax is None:
        _, ax = plt.subplots(figsize=SIZE, layout="constrained")
    ax.spines[["top", "right"]].set_visible(False)
    ax.set(xlabel=x_label, ylabel=y_label)
    return ax


def legend_beside(ax: Axes, title: str | None = None) -> None:
    n_entries = len(ax.get_legend_handles_labels()[0])
    ax.legend(
        title=title,
        loc="upper left",
        bbox_to_anchor=(1, 1),
        ncols=1 + (n_entries - 1) // 15,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
    )
