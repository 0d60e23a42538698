"""Excel workbooks (xlsx)."""

import re
import string
import zipfile
import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from foldwise.errors import InvalidInput, quoted
from foldwise.tables.arrays import from_python, spell, tidy
from foldwise.tables.formats import footer
from foldwise.tables.formats.content import BLOCK, Content
from foldwise.tables.formats.header import TOP_ROWS, Row, find_header
from foldwise.tables.formats.raw import RawTable, Request, damaged, empty_table

# A sheet is held whole, as a rectangle: 32 bytes a cell in calamine, and more as Python objects.
_BYTES_A_CELL = 150
# A rectangle this large, with under one cell in a hundred filled, comes from a stray cell.
_LARGE_SHEET, _SPARSEST = 2**22, 100
# Shared text up to this length, tags included, is covered by the allowance for a cell.
_SHORT_TEXT = 100
_FILLED_CELL = re.compile(rb"""r\s*+=\s*+["']([A-Za-z]{1,7}+[0-9]{1,10}+)["'][^>/]*+>""")
_SHARED_TEXT = re.compile(rb"""=["']s["'][^>]*+>\s*+<(?:\w+:)?v>([0-9]{1,10})<""")
_DAMAGE = CalamineError, zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError
_TEXT_END = re.compile(rb"</(?:\w+:)?si>")


def read_workbook(content: Content, request: Request) -> RawTable:
    request.form["format"] = "xlsx"
    try:
        _check_size(content, request)
        with CalamineWorkbook.from_filelike(pa.BufferReader(content)) as workbook:
            sheet = _chosen_sheet(workbook, request)
            rows: list[list[Any]] = sheet.to_python(empty_as_none=True)
    except _DAMAGE as error:
        raise damaged("workbook", error) from None
    top = _spelled(rows[:TOP_ROWS])
    if not sheet.start or not any(map(any, top)):
        raise empty_table()
    request.form["sheet"] = sheet.name
    header = find_header(top, request, sheet.start[0] + 1)
    chosen = request.choose(header.names)
    _unmerge(rows, sheet, header.first_data_row)
    body = rows[header.first_data_row :]
    bottom = _spelled(body[-footer.BOTTOM_ROWS :])
    del body[len(body) - len(bottom) + footer.data_rows(bottom, header.width, request) :]

    def load() -> list[pa.Array]:
        columns = list(map(from_python, zip(*body, strict=True), header.names))
        columns = footer.without_blank_rows(columns, request)
        columns = footer.without_totals(columns, True, request)
        return [columns[place] for place in chosen.values()]

    return RawTable(list(chosen), lambda _: [load] if body else [])


def _spelled(rows: list[list[Any]]) -> list[Row]:
    return [["" if cell is None else tidy(spell(cell)) for cell in row] for row in rows]


def _unmerge(rows: list[list[Any]], sheet: CalamineSheet, first_row: int) -> None:
    """A cell merged down over several rows holds the value of each."""
    top, left = sheet.start or (0, 0)
    for (row, column), (last_row, _) in sheet.merged_cell_ranges or ():
        if first_row <= row - top < len(rows) and 0 <= column - left < sheet.width:
            for below in rows[row - top + 1 : last_row - top + 1]:
                below[column - left] = rows[row - top][column - left]


def _chosen_sheet(workbook: CalamineWorkbook, request: Request) -> CalamineSheet:
    """Return the sheet that was named, or else the largest one that is not hidden."""
    load = partial(workbook.get_sheet_by_name, load_merged_cells=True)
    if (name := request.options.sheet) is not None:
        if name not in workbook.sheet_names:
            detail = f"The workbook has no sheet {quoted([name])}, only "
            raise InvalidInput("unknown_sheet", f"{detail}{quoted(workbook.sheet_names)}.")
        return load(name)
    shown = [s.name for s in workbook.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
    sheets = [sheet for sheet in map(load, shown) if sheet.height]
    if not sheets:
        raise empty_table()
    chosen = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    if others := [sheet.name for sheet in sheets if sheet is not chosen]:
        message = f"Read the largest sheet, {quoted([chosen.name])}, and not {quoted(others)}."
        request.warn("sheets_set_aside", f"{message} Choose another with sheet=NAME.")
    return chosen


def _check_size(content: Content, request: Request) -> None:
    """Measure what calamine will allocate, since it ends the process if it cannot."""
    with zipfile.ZipFile(pa.BufferReader(content)) as archive:
        parts = {part.filename.lower(): part for part in archive.infolist()}
        if "xl/workbook.xml" not in parts:
            raise InvalidInput(
                "unsupported_format",
                "The file is a zip archive, but not an xlsx workbook. Unzip it and send the "
                "table itself (gzip is read), or save a spreadsheet as xlsx or CSV.",
            )
        size = sum(part.file_size for part in parts.values())
        request.limits.check("decompressed_bytes", size)
        shared = parts.pop("xl/sharedstrings.xml", None)
        lengths = _text_lengths(_xml_blocks(archive, shared)) if shared else []
        lengths = lengths if max(lengths, default=0) > _SHORT_TEXT else []
        for part in parts.values():
            size += _sheet_size(_xml_blocks(archive, part), lengths)
            request.limits.check("decompressed_bytes", size)


def _xml_blocks(archive: zipfile.ZipFile, part: zipfile.ZipInfo) -> Iterator[bytes]:
    """Yield a part in blocks that end between cells."""
    with archive.open(part) as file:
        rest = b""
        while block := file.read(BLOCK):
            cut = max(block.rfind(b"c>"), block.rfind(b"si>") + 1) + 2
            cut = cut if cut > 2 else len(block)
            yield rest + block[:cut]
            rest = block[cut:]
        yield rest


def _text_lengths(blocks: Iterator[bytes]) -> list[int]:
    lengths = [0]
    for block in blocks:
        first, *others = map(len, _TEXT_END.split(block))
        lengths[-1] += first
        lengths += others
    return lengths


def _sheet_size(blocks: Iterator[bytes], lengths: list[int]) -> int:
    """Count the rectangle of cells, and shared text once for each cell that shows it."""
    cells = rows = columns = text = 0
    for block in blocks:
        if found := _FILLED_CELL.findall(block):
            places = pa.array(found, pa.string())
            digits = pc.ascii_ltrim(places, string.ascii_letters).cast(pa.int64())
            letters = pc.unique(pc.ascii_rtrim(places, string.digits)).to_pylist()
            cells, rows = cells + len(found), max(rows, pc.max(digits).as_py())
            columns = max(columns, *map(_column_number, letters))
        if lengths:
            used = map(int, _SHARED_TEXT.findall(block))
            text += sum(lengths[place] for place in used if place < len(lengths))
    if rows * columns > max(_LARGE_SHEET, _SPARSEST * cells):
        raise InvalidInput(
            "stray_cell",
            f"A sheet reaches to row {rows:,} and column {columns:,} with only {cells:,} cells "
            "filled. Delete the stray cells far from the table.",
        )
    return _BYTES_A_CELL * rows * columns + text


def _column_number(letters: str) -> int:
    return sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters.upper()[::-1]))
