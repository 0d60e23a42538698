"""Workbooks: xlsx, xls and ods."""

import pickle
import subprocess
import sys
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

import psutil
import pyarrow as pa

from foldwise.errors import InvalidInput, quoted
from foldwise.tables.arrays import from_python, spell, tidy
from foldwise.tables.formats import footer
from foldwise.tables.formats.content import Content
from foldwise.tables.formats.header import TOP_ROWS, Row, find_header
from foldwise.tables.formats.raw import RawTable, Request, damaged, empty_table

_LOADER = sys.executable, "-P", str(Path(__file__).with_name("sheet_loader.py"))
_LOADER_BYTES = 2**26  # Python and calamine, before any sheet
_WATCH_SECONDS = 0.02
# A sheet is held whole, as a rectangle. Real ones take under 100 times their file's bytes, so
# only a stray cell explains a rectangle past both of these.
_LARGE_SHEET_BYTES, _MOST_GROWTH = 2**28, 1000
_ZIPPED: dict[str, Literal["xlsx", "ods"]] = {"xl/workbook.xml": "xlsx", "content.xml": "ods"}


class _Sheet(NamedTuple):
    names: list[str]  # of all the workbook's sheets
    filled: list[str]  # this sheet's name, then those of the others that could have been chosen
    rows: list[list[Any]]
    start: tuple[int, int]
    merged: list[tuple[tuple[int, int], tuple[int, int]]]


def read_workbook(content: Content, request: Request) -> RawTable:
    request.form["format"] = _format(content, request)
    sheet = _load(content, request)
    _report_choice(sheet, request)
    top = _spelled((rows := sheet.rows)[:TOP_ROWS])
    if not any(map(any, top)):
        raise empty_table()
    header = find_header(top, request, sheet.start[0] + 1)
    chosen = request.choose(header.names)
    _unmerge(sheet, header.first_data_row)
    body = rows[header.first_data_row :]
    bottom = _spelled(body[-footer.BOTTOM_ROWS :])
    del body[len(body) - len(bottom) + footer.data_rows(bottom, header.width, request) :]

    def load() -> list[pa.Array]:
        columns = list(map(from_python, zip(*body, strict=True), header.names, strict=False))
        columns = footer.without_blank_rows(columns, request)
        columns = footer.without_headers(columns, header.above, request)
        columns = footer.without_totals(columns, True, request)
        return [columns[place] for place in chosen.values()]

    return RawTable(list(chosen), lambda _: [load] if body else [])


def _spelled(rows: list[list[Any]]) -> list[Row]:
    return [["" if cell is None else tidy(spell(cell)) for cell in row] for row in rows]


def _unmerge(sheet: _Sheet, first_row: int) -> None:
    """A cell merged down over several rows holds the value of each."""
    rows, (top, left) = sheet.rows, sheet.start
    for (row, column), (last_row, _) in sheet.merged:
        if first_row <= row - top < len(rows) and 0 <= column - left < len(rows[0]):
            for below in rows[row - top + 1 : last_row - top + 1]:
                below[column - left] = rows[row - top][column - left]


def _format(content: Content, request: Request) -> Literal["xlsx", "xls", "ods"]:
    if content[:2] != b"PK":
        return "xls"
    try:
        with zipfile.ZipFile(pa.BufferReader(content)) as archive:
            parts = archive.infolist()
    except (zipfile.BadZipFile, OSError, RuntimeError, ValueError) as error:
        raise damaged("workbook", error) from None
    request.limits.check("decompressed_bytes", sum(part.file_size for part in parts))
    for part in parts:
        if found := _ZIPPED.get(part.filename.lower()):
            return found
    raise InvalidInput(
        "unsupported_format",
        "The file is a zip archive, but not an xlsx or ods workbook. Unzip it and send the "
        "table itself (gzip is read), or save a spreadsheet as xlsx or CSV.",
    )


def _load(content: Content, request: Request) -> _Sheet:
    """Run the loader, and end it if it outgrows the limit."""
    pipe, merges = subprocess.PIPE, request.form["format"] != "ods"  # calamine lacks them there.
    with tempfile.TemporaryFile(dir=request.scratch) as given:
        pickle.dump((content[:], request.options.sheet, merges), given)
        given.seek(0)
        with psutil.Popen(_LOADER, stdin=given, stdout=pipe, stderr=pipe) as loader:
            try:
                answer, complaint = _watch(loader, len(content), request)
            finally:
                with suppress(psutil.Error):
                    loader.kill()
    if b"Cell limit exceeded" in complaint or b"memory allocation" in complaint:
        raise _stray_cell()
    if loader.returncode:
        why = complaint.decode(errors="replace").strip().rpartition("\n")[2].rpartition(": ")[2]
        raise damaged("workbook has a password, or", why)
    request.limits.check("decompressed_bytes", len(answer))
    return _Sheet(**pickle.loads(answer))


def _watch(loader: psutil.Popen, file_bytes: int, request: Request) -> tuple[bytes, bytes]:
    while True:
        with suppress(subprocess.TimeoutExpired):
            answer, complaint = loader.communicate(timeout=_WATCH_SECONDS)
            return answer, complaint
        with suppress(psutil.Error):  # It has just ended.
            used = loader.memory_info().rss - _LOADER_BYTES
            request.limits.check("decompressed_bytes", used)
            if used > max(_LARGE_SHEET_BYTES, _MOST_GROWTH * file_bytes):
                raise _stray_cell()


def _report_choice(sheet: _Sheet, request: Request) -> None:
    if (name := request.options.sheet) is not None and name not in sheet.names:
        detail = f"The workbook has no sheet {quoted([name])}, only {quoted(sheet.names)}."
        raise InvalidInput("unknown_sheet", detail)
    if sheet.filled:
        request.form["sheet"] = sheet.filled[0]
    if others := sheet.filled[1:]:
        message = f"Read the largest sheet, {quoted(sheet.filled[:1])}, and not {quoted(others)}."
        request.warn("sheets_set_aside", f"{message} Choose another with sheet=NAME.")


def _stray_cell() -> InvalidInput:
    return InvalidInput(
        "stray_cell",
        "A sheet reaches over far more rows and columns than the workbook has cells for. Delete "
        "the stray cells far from the table.",
    )
