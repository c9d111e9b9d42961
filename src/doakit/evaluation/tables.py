"""Tables as people read them."""

import math
from collections.abc import Iterable, Sequence
from numbers import Integral, Real


def cell_text(value: object) -> str:
    """Two decimals, or two digits where the number is smaller; a dash where there is no number."""
    if value is None:
        return "–"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Integral):
        return f"{int(value):,}"
    if isinstance(value, Real):
        number = float(value)
        return "–" if math.isnan(number) else f"{number:.2g}" if 0 < abs(number) < 0.1 else f"{number:,.2f}"
    return str(value)


def text_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """For a terminal or a log, never cut to a width: the first column to the left, the others to the right."""
    lines = [list(header), *([cell_text(value) for value in row] for row in rows)]
    first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
    return "\n".join("  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines)
