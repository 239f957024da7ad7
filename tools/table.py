"""Tables for a terminal."""

from collections.abc import Iterable, Sequence


def printable(text: str, limit: int | None = None) -> str:
    """A user's name on one line, with no codes for the terminal. Its end tells the most."""
    text = "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)
    if limit is None or len(text) <= limit:
        return text
    return f"...{text[3 - limit :]}"


def format_table(header: Sequence[str], rows: Iterable[Sequence[str]], align: str) -> str:
    """`align` has a `<` or a `>` for each column."""
    lines = [header, *rows]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(
        "  ".join(
            f"{cell:{side}{width}}" for cell, side, width in zip(line, align, widths, strict=True)
        ).rstrip()
        for line in lines
    )
