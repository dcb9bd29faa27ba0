"""CSV files in which a spreadsheet reads text as text."""

import contextlib
import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from ..errors import writing

Rows = Iterable[Sequence[str | float | None]]


@contextlib.contextmanager
def open_sheet(path: Path, columns: Sequence[str]) -> Iterator[Callable[[Rows], None]]:
    """Start a CSV file, and give a function that adds rows to it."""
    # The byte-order mark makes a spreadsheet read it as UTF-8.
    with writing(path), path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file, quoting=csv.QUOTE_NONNUMERIC)

        def write_rows(rows: Rows) -> None:
            for row in rows:
                table.writerow([as_text(cell) if isinstance(cell, str) else cell for cell in row])
            # So that an interrupted command keeps what it has.
            file.flush()

        write_rows([columns])
        yield write_rows


def as_text(cell: str) -> str:
    """The cell, with an apostrophe in front if a spreadsheet would run it as a formula."""
    return f"'{cell}" if re.match(r"\s*[=+\-@＝＋－＠]|[\t\r\n']", cell) else cell
