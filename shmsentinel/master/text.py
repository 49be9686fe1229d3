"""Text for people, in which a name that a client chose stays text."""

import unicodedata
from collections.abc import Iterable, Sequence


def printable(text: str) -> str:
    """Spell out control characters."""
    return text if text.isprintable() else repr(text)[1:-1]


def columns(rows: Iterable[Sequence[object]], align: str) -> list[str]:
    """Return a padded line for each row. `align` has a "<" or a ">" for each column.

    A table of rich's takes seconds over the rows of a full segment.
    """
    padded = []
    for side, column in zip(align, zip(*rows, strict=True), strict=True):
        cells = [printable(str(cell)) for cell in column]
        widths = [_width(cell) for cell in cells]
        widest = max(widths)
        pad = str.ljust if side == "<" else str.rjust
        padded.append(
            [pad(cell, len(cell) + widest - w) for cell, w in zip(cells, widths, strict=True)]
        )
    return ["  ".join(cells).rstrip() for cells in zip(*padded, strict=True)]


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(
        1 + (unicodedata.east_asian_width(each) in "WF") - bool(unicodedata.combining(each))
        for each in text
    )
