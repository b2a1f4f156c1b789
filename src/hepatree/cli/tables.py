"""Scores on the terminal."""

from collections.abc import Mapping, Sequence

# Each metric's heading, factor and decimals.
COLUMNS = {
    "dice": ("Dice", 100, 1),
    "cldice": ("clDice", 100, 1),
    "sensitivity": ("Sens", 100, 1),
    "precision": ("Prec", 100, 1),
    "specificity": ("Spec", 100, 2),
    "con": ("Con", 1, 2),
    "surface_dice": ("Surf", 100, 1),
    "hd95_mm": ("HD95", 1, 1),
    "branches_detected": ("Branch", 100, 1),
    "length_detected": ("Length", 100, 1),
    "lesions": ("Lesions", 1, 1),
    "lesions_found": ("Found", 1, 1),
    "false_lesions": ("False", 1, 1),
}
TREE_COLUMNS = ("cldice", "con", "branches_detected", "length_detected")


def cell(values: Mapping[str, float | None], metric: str) -> str:
    _, factor, decimals = COLUMNS[metric]
    return "-" if (value := values[metric]) is None else f"{factor * value:.{decimals}f}"


def print_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], caption: str, totals: int = 0
) -> None:
    """The first column holds names, and the last `totals` rows are bold."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(headings[0], box=box.SIMPLE_HEAD, padding=(0, 0, 0, 1), caption=caption)
    for heading in headings[1:]:
        table.add_column(heading, justify="right")
    for i, row in enumerate(rows):
        table.add_row(*row, style="bold" if i >= len(rows) - totals else None)
    # Wide enough that no name or number is ever cut short.
    Console(markup=False, emoji=False, width=400).print(table)
