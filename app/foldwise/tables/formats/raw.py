"""What every format's reader is asked, and what it answers."""

from collections.abc import Callable, Iterable, Sequence, Set
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from foldwise.errors import InvalidInput, Notice
from foldwise.tables.columns import Column, Mark
from foldwise.tables.description import FileForm
from foldwise.tables.names import match_names, settle_names
from foldwise.tables.options import Limits, ReadOptions
from foldwise.tables.sparse import index_in

# Loads some rows, as an array of raw cells for each column. Parts may be loaded at the same time.
Part = Callable[[], list[pa.Array]]

# A batch holds 32 MB of doubles; a wide table's up to 256 MB, since each visit to a column costs
# as much as reading a thousand of its cells.
_BATCH_CELLS, _WIDE_BATCH_CELLS, _WIDE_BATCH_ROWS = 2**22, 2**25, 4000


class RawTable(NamedTuple):
    names: list[str]  # those chosen by `Request.choose`
    # Takes the columns whose text must stay as it is written, even if it is all numbers.
    parts: Callable[[Set[int]], Iterable[Part]]
    decimal: Mark | None = None  # the mark of the numbers that it parsed
    categories: Set[str] = frozenset()  # the columns that the file itself calls categories
    first_index: int = 0  # of its sparse columns


@dataclass
class Request:
    options: ReadOptions
    limits: Limits
    wanted: Sequence[Column] | None = None  # a model's columns; None asks for all
    scratch: Path | None = None  # a folder with room for an unpacked copy
    notices: list[Notice] = field(default_factory=list)
    form: FileForm = field(default_factory=lambda: FileForm(format="json"))
    unnamed: set[str] = field(default_factory=set)
    # The columns `x1`, `x2` and so on that stand in for a wanted sparse column `x`.
    written_out: dict[str, list[str]] = field(default_factory=dict)

    @property
    def is_format_1(self) -> bool:
        """Whether the rows are for a model that must read them as the first release did."""
        return any(column.format == 1 for column in (self.wanted or ())[:1])

    def warn(self, code: str, message: str) -> None:
        if (notice := Notice(code=code, message=message)) not in self.notices:
            self.notices.append(notice)

    def choose(self, header: Sequence[str]) -> dict[str, int]:
        """Return the name and the place of each column to read."""
        self.limits.check("columns", len(header))
        if self.wanted is not None:
            for column in self.wanted:
                absent = column.type == "sparse" and column.name not in header
                if absent and (own := [n for n in header if index_in(n, column.name) is not None]):
                    self.written_out[column.name] = own
            names = [n for c in self.wanted for n in self.written_out.get(c.name, [c.name])]
            return match_names(header, names)
        names, self.unnamed = settle_names(header)
        return {name: place for place, name in enumerate(names)}

    def check_cells(self, rows: int, columns: int) -> None:
        """Refuse a table that a small file describes, but that is too large once written out."""
        self.limits.check("decompressed_bytes", 8 * rows * columns)


def batch_rows(columns: int) -> int:
    cells = min(max(_BATCH_CELLS, _WIDE_BATCH_ROWS * columns), _WIDE_BATCH_CELLS)
    return max(1, cells // max(columns, 1))


def empty_table() -> InvalidInput:
    return InvalidInput(
        "empty_table",
        "The table has no rows of data. Check the export; with curl, send a file as "
        "--data-binary @FILE.",
    )


def damaged(what: str, error: Exception | str) -> InvalidInput:
    detail = f"The {what} is damaged or cut short ({error!s:.200}). Save and send it again."
    return InvalidInput("damaged_table", detail)
