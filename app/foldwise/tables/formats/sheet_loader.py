"""A program that loads one sheet with calamine: a workbook in, a pickled dict out.

A small workbook can describe a sheet of gigabytes, and calamine ends its process when it cannot
allocate one. So this runs apart from the service, and imports nothing else of it.
"""

import io
import pickle
import sys
from typing import Any

from python_calamine import CalamineWorkbook, SheetVisibleEnum


def load(content: bytes, name: str | None, merges: bool) -> dict[str, Any]:
    """Return the sheet that was named, or else the largest one that is not hidden."""
    with CalamineWorkbook.from_filelike(io.BytesIO(content)) as workbook:
        shown = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
        names = shown if name is None else [own for own in workbook.sheet_names if own == name]
        sheets = [workbook.get_sheet_by_name(own, load_merged_cells=merges) for own in names]
        sheets = sorted((s for s in sheets if s.height), key=lambda s: -s.height * s.width)
        return {
            "names": workbook.sheet_names,
            "filled": [sheet.name for sheet in sheets],
            "rows": sheets[0].to_python(empty_as_none=True) if sheets else [],
            "start": (sheets and sheets[0].start) or (0, 0),
            "merged": sheets[0].merged_cell_ranges if sheets and merges else [],
        }


if __name__ == "__main__":
    pickler = pickle.Pickler(sys.stdout.buffer)
    pickler.fast = True  # No cell refers to another, and remembering each doubles the time.
    pickler.dump(load(*pickle.load(sys.stdin.buffer)))
