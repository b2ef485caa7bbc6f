"""Tables and summaries as text, HTML, Markdown and LaTeX. Users' names stay text in each."""

import re
from dataclasses import dataclass
from html import escape

_MARKDOWN_MARKS = re.compile(r"[\\`*_\[\]<>|&$~^@!{}]")
_LATEX_MARKS = str.maketrans(
    {mark: "\\" + mark for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[]*`"}  # a row's end would take [ and * for its options
    | {mark: f"${mark}$" for mark in "<>|"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"×": r"$\times$", "²": "$^2$"}
)


def printable(text: str) -> str:
    """With escapes such as \\x1b in place of the characters that a terminal would act on."""
    return "".join(own if own.isprintable() else repr(own)[1:-1] for own in text)


@dataclass(frozen=True, repr=False)
class Summary:
    """`cells` is the table with its header first; its first `n_labels` columns hold names."""

    title: str
    about: list[tuple[str, str]]
    cells: list[list[str]]
    n_labels: int
    measures: list[tuple[str, str]]
    notes: list[str]

    def __str__(self) -> str:
        parts = [
            [printable(self.title), *text_table(self.about, 2)],
            text_table(self.cells, self.n_labels),
            text_table(self.measures, 2),
            list(map(printable, self.notes)),
        ]
        return "\n\n".join("\n".join(lines) for lines in parts if lines)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        return "\n".join(
            [
                '<div class="jaxlogreg-summary">',
                f"<p><strong>{_html(self.title)}</strong></p>",
                f"<table>{_html_rows(self.about, 2)}</table>",
                html_table(self.cells, self.n_labels),
                f"<table>{_html_rows(self.measures, 2)}</table>",
                *(f"<p>{_html(note)}</p>" for note in self.notes),
                "</div>",
            ]
        )


def text_table(rows: list, n_labels: int) -> list[str]:
    rows = [list(map(printable, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(widths[index]) if index < n_labels else cell.rjust(widths[index])
            for index, cell in enumerate(row)
        ).rstrip()
        for row in rows
    ]


def markdown_table(rows: list, n_labels: int) -> str:
    header, *body = (
        [_MARKDOWN_MARKS.sub(r"\\\g<0>", printable(cell)) for cell in row] for row in rows
    )
    sides = [":---" if index < n_labels else "---:" for index in range(len(header))]
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, sides, *body])


def latex_table(sections: list[list], n_labels: int) -> str:
    """With a rule around each section of rows."""
    sides = ("l" * n_labels).ljust(len(sections[0][0]), "r")
    lines = [rf"\begin{{tabular}}{{{sides}}}", r"\hline"]
    for rows in sections:
        lines += [" & ".join(map(_latex, row)) + r" \\" for row in rows] + [r"\hline"]
    return "\n".join([*lines, r"\end{tabular}"])


def _latex(text: str) -> str:
    return printable(text).translate(_LATEX_MARKS)


def html_table(rows: list, n_labels: int) -> str:
    return (
        f"<table><thead>{_html_rows(rows[:1], n_labels, 'th')}</thead>\n"
        f"<tbody>{_html_rows(rows[1:], n_labels)}</tbody></table>"
    )


def _html(text: str) -> str:
    # Notebooks typeset what lies between two dollar signs in one element.
    return escape(printable(text)).replace("$", "<span>$</span>")


def _html_rows(rows: list, n_labels: int, tag: str = "td") -> str:
    def cell(index: int, text: str) -> str:
        side = "left" if index < n_labels else "right"
        return f'<{tag} style="text-align:{side}">{_html(text)}</{tag}>'

    return "\n".join(f"<tr>{''.join(cell(*own) for own in enumerate(row))}</tr>" for row in rows)
