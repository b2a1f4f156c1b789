"""Markdown tables, printed row by row."""

import numpy as np


def heading(title: str, *columns: str) -> None:
    print(f"\n{title}\n")
    row(*columns)
    row(*["---"] + ["--:"] * (len(columns) - 1))


def row(*cells: object) -> None:
    print("| " + " | ".join(f"{c:.1f}" if isinstance(c, float) else str(c) for c in cells) + " |", flush=True)


def totals(rows: list) -> None:
    row("**Mean**", *np.mean(rows, axis=0))
    row("SD", *np.std(rows, axis=0, ddof=1))


def target(text: str, met: bool) -> None:
    print(f"- {text}: {'met' if met else 'MISSED'}")
