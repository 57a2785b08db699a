"""A table, as text that stays text in Markdown, LaTeX and HTML."""

import html
import re
from dataclasses import dataclass

_LATEX = {each: f"\\{each}" for each in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    # After a row's end, these would be read as arguments of the line break.
    "[": "{[}",
    "]": "{]}",
    "*": "{*}",
}


@dataclass(frozen=True)
class Table:
    name: str  # of its files
    title: str
    note: str
    rows: list[list[str]]  # the first is the header

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]|~$<>&!])", r"\\\1", _one_line(text))

        header, *rest = (list(map(escaped, row)) for row in self.rows)
        lines = [f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rest]]
        return "\n".join([*lines, "", escaped(self.note), ""])

    def latex(self) -> str:
        def line(row: list[str]) -> str:
            cells = ("".join(_LATEX.get(each, each) for each in _one_line(text)) for text in row)
            return " & ".join(cells) + r" \\"

        header, *rest = map(line, self.rows)
        start = [
            f"% {self.note}",
            "% It needs booktabs.",
            rf"\begin{{tabular}}{{{'l' * len(self.rows[0])}}}",
        ]
        return "\n".join(
            [*start, r"\toprule", header, r"\midrule", *rest, r"\bottomrule", r"\end{tabular}", ""]
        )

    def html(self) -> str:
        def line(row: list[str], tag: str) -> str:
            return f"<tr>{''.join(f'<{tag}>{html.escape(text)}</{tag}>' for text in row)}</tr>"

        body = "\n".join(line(row, "td") for row in self.rows[1:])
        return f"<table><thead>{line(self.rows[0], 'th')}</thead><tbody>{body}</tbody></table>"


def _one_line(text: str) -> str:
    return " ".join(text.split())
