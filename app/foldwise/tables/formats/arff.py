"""ARFF, the format of Weka and OpenML, dense or sparse."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import islice
from typing import Any

import arff
import pyarrow as pa

from foldwise.errors import InvalidInput
from foldwise.tables.arrays import from_python
from foldwise.tables.formats.content import BLOCK, Content, line_pieces, window
from foldwise.tables.formats.raw import Part, RawTable, Request, batch_rows

_START = re.compile(rb"(?:\s*+%[^\r\n]*+)*+\s*+@relation\s", re.IGNORECASE)
_DECLARATION = re.compile(r"\s*+(@relation|@attribute)\s++", re.IGNORECASE)
_ATTRIBUTE = re.compile(r"""(@attribute (?:'.*?'|".*?"|[^\s{]++))\s*+(.*)""")
# Cells are Python objects until their batch is full, at four times the bytes.
_OBJECT_GROWTH = 4
# The library's own pattern takes exponential time to refuse a damaged list of levels.
arff._RE_TYPE_NOMINAL = re.compile(r"\{.*\}$")


def is_arff(head: bytes) -> bool:
    return bool(_START.match(head))


def read_arff(content: Content, request: Request) -> RawTable:
    request.form["format"] = "arff"
    with _opened(content) as document:
        attributes = document["attributes"]
    chosen = request.choose([name for name, _ in attributes])
    step = max(1, batch_rows(len(attributes)) // _OBJECT_GROWTH)

    def load(rows: list[list[Any]]) -> list[pa.Array]:
        columns = list(zip(*rows, strict=True))
        return [from_python(columns[place], name) for name, place in chosen.items()]

    def parts(_: object) -> Iterator[Part]:
        with _opened(content) as document:
            total = 0
            while rows := list(islice(document["data"], step)):
                request.check_cells(total := total + len(rows), len(attributes))
                yield partial(load, rows)

    nominal = {name for name, place in chosen.items() if isinstance(attributes[place][1], list)}
    return RawTable(list(chosen), parts, "point", nominal)


@contextmanager
def _opened(content: Content) -> Iterator[dict[str, Any]]:
    """Yield the header and a generator of rows. The library's errors get their line."""
    number = 0

    def lines() -> Iterator[str]:
        nonlocal number
        for span in line_pieces(content, BLOCK):
            for line in window(content, *span).splitlines():
                number += 1
                yield _as_library_takes(line.decode())

    try:
        yield arff.load(lines(), return_type=arff.DENSE_GEN)
    except (arff.ArffException, ValueError, IndexError) as error:
        why = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", type(error).__name__).lower()
        raise InvalidInput(
            "invalid_arff",
            f"Line {number} of the ARFF file cannot be read ({why}). Each row needs a value or ? "
            "for every attribute, of the type or among the levels that the header gives it.",
        ) from None


def _as_library_takes(line: str) -> str:
    """It wants one space after a keyword, has no dates, and would cut an integer's fraction."""
    if not (declared := _DECLARATION.match(line)):
        return line
    line = f"{declared[1].lower()} {line[declared.end() :].rstrip()}"
    if not (attribute := _ATTRIBUTE.fullmatch(line)):
        return "@relation table"
    name, kind = attribute.groups()
    kind = re.sub(r"(?i)^date\b.*", "string", re.sub(r"(?i)^(integer|real)\b.*", "numeric", kind))
    return f"{name} {kind}"
