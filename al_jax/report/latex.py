"""Tables as LaTeX, for a document that loads booktabs and graphicx."""

from al_jax.report.tables import Table

PREAMBLE = r"% These tables need \usepackage{booktabs,graphicx}."
ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    # At the start of a row, `\\` would take a bracket or a star for its argument.
    | {"[": "{[}", "*": "{*}", "\n": " ", "\r": " ", "–": "--", "−": "$-$"}
    | {character: f"${character}$" for character in "<>|"}
    | {"±": r"$\pm$", "→": r"$\rightarrow$", "≤": r"$\leq$", "≈": r"$\approx$", "†": r"$^\dagger$"}
)


def table(content: Table, subject: str) -> str:
    def row(cells: list[str]) -> str:
        return "    " + " & ".join(cell.translate(ESCAPES) for cell in cells) + r" \\"

    columns = "".join("rl"[n in content.text_columns] for n in range(len(content.header)))
    caption = f"{content.title}: {subject}. {content.caption}".translate(ESCAPES)
    lines = [
        r"\begin{table}",
        r"  \centering\footnotesize",
        rf"  \caption{{{caption}}}",
        r"  \resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"  \begin{{tabular}}{{{columns}}}",
        r"    \toprule",
        row(content.header),
        r"    \midrule",
        *map(row, content.rows),
        r"    \bottomrule",
        r"  \end{tabular}}",
        r"\end{table}",
    ]
    return "\n".join(lines) + "\n"
