"""Rows of a CSV file or a sheet that are not data: blank ones, headers, totals and notes."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from foldwise.tables.arrays import DOUBLE, TEXT, as_text, spell, tidied, tidy
from foldwise.tables.formats.header import Row, is_comment, is_value, shown
from foldwise.tables.formats.raw import Request
from foldwise.tables.numbers import looks_like_number, parse_numbers
from foldwise.tables.shapes import text_bytes

BOTTOM_ROWS = 20
_SUMMARY = re.compile(
    r"((grand|sub) ?)?(totals?|sum|average|mean)( \w+)?:?|summe:?|gesamt\w*:?|tota(le|al):?",
    re.IGNORECASE,
)
_MOST_SUMMARIES = 3
# Fewer numbers than this add up to the last one by chance.
_FEWEST_ADDED = 4
# Enough columns to recognise a row of totals, however wide the table.
_JUDGED_COLUMNS, _ADDED_COLUMNS = 100, 5


def data_rows(rows: Sequence[Row], width: int, request: Request) -> int:
    """Return how many of the bottom rows are left once notes and blank rows are cut off."""
    end = len(rows)
    while width > 1 and end and (not any(rows[end - 1]) or _is_note(rows, end - 1)):
        end -= 1
    if notes := [row for row in rows[end:] if any(row)]:
        message = f"Set aside {len(notes)} line(s) below the table, from {shown(notes[0])} on."
        request.warn("rows_set_aside", message)
    elif request.wanted is not None:
        # One row of empty cells asks for a prediction; several are a spreadsheet's leftovers.
        gaps = [place for place in range(end, len(rows)) if len(rows[place]) == width]
        if gaps and (len(gaps) == 1 or not end):
            return gaps[-1] + 1
    return end


def without_blank_rows(columns: list[pa.Array], request: Request) -> list[pa.Array]:
    """Among rows for a model, blank ones stay, so that answers line up with the file."""
    if request.wanted is not None or not len(rows := _blank_rows(columns)):
        return columns
    return _without(columns, rows)


def without_headers(
    columns: list[pa.Array], above: Sequence[Row], request: Request
) -> list[pa.Array]:
    """Drop the lines that are seen again where two exports were joined."""
    for row in above if len(columns) > 1 else ():
        named = [(cell, cells) for cell, cells in zip(row, columns, strict=False) if cell]
        if any(cells.type != TEXT for _, cells in named) or len(row) != len(columns):
            continue
        cell, cells = named[-1]
        rows = pc.indices_nonzero(pc.equal(pc.ascii_trim_whitespace(cells), cell))
        for cell, cells in zip(row, columns, strict=True):
            if len(rows):  # A cell that follows a byte-order mark keeps its quotes.
                text = pc.ascii_trim(tidied(as_text(cells.take(rows))).fill_null(""), '"')
                rows = rows.filter(pc.equal(text, cell.strip('"')))
        if len(rows):
            request.warn("rows_set_aside", f"Set aside a repeat of the header: {shown(row)}.")
            columns = _without(columns, rows.to_numpy())
    return columns


def without_totals(columns: list[pa.Array], whole: bool, request: Request) -> list[pa.Array]:
    """Cut summary rows off the last batch; `whole` says that it is also the first."""
    rows = size = len(columns[0])
    while size - rows < _MOST_SUMMARIES and (rows > 2 or (rows and not whole)):
        above = [cells[: rows - 1] for cells in columns[:_JUDGED_COLUMNS]]
        last = [cells[rows - 1].as_py() for cells in columns[:_JUDGED_COLUMNS]]
        row = ["" if cell is None else tidy(spell(cell)) for cell in last]
        if not _is_labelled(row, above, whole):
            if not _is_sums(row, above, whole):
                break
            if request.wanted is not None:  # Sums alone are no reason to leave a row unanswered.
                request.warn("totals_kept", f"The last row looks like totals: {shown(row)}.")
                break
        request.warn("rows_set_aside", f"Set aside a row of totals: {shown(row)}.")
        rows -= 1
    return columns if rows == size else [cells[:rows] for cells in columns]


def _without(columns: list[pa.Array], rows: NDArray[np.intp]) -> list[pa.Array]:
    kept = np.ones(len(columns[0]), bool)
    kept[rows] = False
    return [cells.filter(kept) for cells in columns]


def _is_note(rows: Sequence[Row], place: int) -> bool:
    row = rows[place]
    if any(row[1:]) or is_value(row[0]):
        return False
    above = [other for other in rows[:place] if not any(other) or any(other[1:])][-1:]
    stands_apart = len(row) == 1 or any(not any(other) or is_value(other[0]) for other in above)
    return (is_comment(row) and len(row) == 1) or (" " in row[0] and stands_apart)


def _blank_rows(columns: list[pa.Array]) -> NDArray[np.intp]:
    if any(cells.type != TEXT and not cells.null_count for cells in columns):
        return np.zeros(0, np.intp)
    rows = _maybe_blank(columns[0])
    for cells in columns:
        if not len(rows):
            break
        text = tidied(as_text(cells.take(rows))).fill_null("")
        rows = rows[pc.equal(text, "").to_numpy(zero_copy_only=False)]
    return rows


def _maybe_blank(cells: pa.Array) -> NDArray[np.intp]:
    """Narrow the search cheaply, to the cells that are empty or start with a space."""
    maybe = cells.is_null().to_numpy(zero_copy_only=False)
    if cells.type == TEXT:
        data, offsets = text_bytes(cells)
        maybe |= offsets[1:] == offsets[:-1]
        if len(data):
            maybe |= data.take(offsets[:-1], mode="clip") <= ord(" ")
    return np.flatnonzero(maybe)


def _is_labelled(row: Row, above: list[pa.Array], whole: bool) -> bool:
    """A label such as "Total" may be a firm's name, so it needs a second sign."""
    for j, cell in enumerate(row):
        if _SUMMARY.fullmatch(cell) and _is_new(cell, above[j]):
            sums = (_adds_up(row[k], above[k], whole, labelled=True) for k in _numbers(row))
            return _has_new_gap(row, above) or _is_value_column(above[j]) or any(sums)
    return False


def _is_sums(row: Row, above: list[pa.Array], whole: bool) -> bool:
    """A row of sums has a gap, or a word that we do not know, where its label would be."""
    numbers = _numbers(row)
    if not (numbers and _has_new_gap(row, above)) and not (whole and 2 <= len(numbers) < len(row)):
        return False
    return all(_adds_up(row[j], above[j], whole, labelled=False) for j in numbers[:_ADDED_COLUMNS])


def _numbers(row: Row) -> list[int]:
    return [j for j, cell in enumerate(row) if looks_like_number(cell)]


def _has_new_gap(row: Row, above: list[pa.Array]) -> bool:
    return any(not cell and _is_new("", above[j]) for j, cell in enumerate(row))


def _is_new(cell: str, above: pa.Array) -> bool:
    if above.type != TEXT:
        return bool(cell) or not above.null_count
    return bool(pc.index(tidied(above).fill_null(""), cell).as_py() < 0)


def _is_value_column(cells: pa.Array) -> bool:
    return all(is_value(tidy(spell(cell))) for cell in cells[:10].to_pylist() if cell is not None)


def _adds_up(cell: str, above: pa.Array, whole: bool, labelled: bool) -> bool:
    total = parse_numbers(pa.array([cell], TEXT)).values[0]
    if above.type == DOUBLE:
        values = above.fill_null(0).to_numpy()
    else:
        values = parse_numbers(tidied(as_text(above)).fill_null("")).values
    if not labelled and np.count_nonzero(values) < _FEWEST_ADDED:
        return False
    with np.errstate(all="ignore"):
        if not whole:  # The earlier batches are gone, but a total is no less than this one's.
            return bool(0 < values.sum() <= total and np.abs(values).max() < total / 2)
        if labelled:  # Shown totals are rounded.
            return bool(np.isclose(total, [values.sum(), values.mean()], 0.005, 0).any())
        return bool(np.isclose(total, values.sum(), atol=0))
