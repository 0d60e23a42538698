"""From a file in any format to columns of raw cells. The content decides the format."""

import re
from pathlib import Path

import pyarrow as pa

from foldwise.errors import InvalidInput
from foldwise.tables.formats.arff import is_arff, read_arff
from foldwise.tables.formats.columnar import read_arrow, read_arrow_table, read_parquet
from foldwise.tables.formats.content import BLOCK, Content, as_utf8, gunzip, open_content
from foldwise.tables.formats.delimited import read_delimited
from foldwise.tables.formats.json_lines import is_json_lines, read_json_lines
from foldwise.tables.formats.json_table import JsonTable, read_json
from foldwise.tables.formats.json_text import decode_json
from foldwise.tables.formats.libsvm import is_libsvm, read_libsvm
from foldwise.tables.formats.raw import RawTable, Request
from foldwise.tables.formats.workbook import read_workbook

type Source = Path | bytes | JsonTable | pa.Table

_BINARY = (
    (re.compile(rb"PAR1[\0-\x08\x15-\x1f]"), read_parquet),
    (re.compile(rb"ARROW1\0|\xff\xff\xff\xff"), read_arrow),
    (re.compile(rb"PK\x03\x04|\xd0\xcf\x11\xe0"), read_workbook),
)
_UNSUPPORTED = (
    (
        re.compile(rb"<stata_dta>|[\x66-\x73][\x01\x02]\x01\0"),
        "a Stata file. Save it as CSV with `export delimited`",
    ),
    (
        re.compile(rb"\0{12}\xc2\xea\x81|HEADER RECORD\*{7}LIB|\*\*COMPRESSED\*\*"),
        "a SAS file. Save it as CSV with `proc export`",
    ),
    (
        re.compile(rb"\$FL[23]@\(#\)|.{40}ASCII SPSS PORT FILE", re.DOTALL),
        "an SPSS file. Save it as CSV with File > Export",
    ),
    (re.compile(rb"RD[XA][23]\n|X\n\0\0\0[\2\3]"), "R data. Save it as CSV with `write.csv`"),
    (re.compile(rb"MATLAB \d\.\d MAT-file"), "MATLAB data. Save it as CSV with `writetable`"),
    (re.compile(rb"\x80[\x02-\x05]"), "a Python pickle, which is never opened"),
    (re.compile(rb"BZh[1-9]1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf|Rar!\x1a|\x1f\x8b"), "packed"),
    (re.compile(rb"%PDF-"), "a PDF"),
    (re.compile(rb"\s*<(!doctype html|html|\?xml)", re.IGNORECASE), "HTML or XML"),
    (re.compile(rb"\x93NUMPY|\x89PNG|\x89HDF|\xff\xd8\xff|SQLite format 3\0"), "binary data"),
)
# A header such as "[id],[name]" is not JSON. A comment or a code fence before JSON is an error.
_JSON = re.compile(
    rb"""(?:\s*+(?://|```)[^\r\n]*+)*+\s*+"""
    rb"""(?:\{\s*+(?:["'}]|\w+\s*:|\Z)|\[\s*+(?:[-0-9\[\]{"]|null|true|false|\Z))"""
)
_CONTROL = bytes([*range(9), *range(14, 26)])


def open_raw(source: Source, request: Request) -> RawTable:
    if isinstance(source, pa.Table):
        return read_arrow_table(source, request)
    if not isinstance(source, Path | bytes):
        return read_json(source, request)
    content = open_content(source)
    if content[:2] == b"\x1f\x8b":
        content = gunzip(content, request)
    for start, read in _BINARY:
        if start.match(content):
            return read(content, request)
    for start, what in _UNSUPPORTED:
        if start.match(content[:100]):
            raise _unsupported(f"The file is {what}.")
    return _read_text(as_utf8(content, request), request)


def _read_text(content: Content, request: Request) -> RawTable:
    head = content[:BLOCK]
    if _JSON.match(head):
        if is_json_lines(content):
            return read_json_lines(content, request)
        request.limits.check("json_bytes", len(content))
        return read_json(decode_json(content[:], request.limits), request)
    start = head[:1000]
    if 3 * len(start.translate(None, _CONTROL)) < 2 * len(start):
        raise _unsupported("The file is not text, or needs an option such as encoding=utf-16-le.")
    if is_arff(head):
        return read_arff(content, request)
    return (read_libsvm if is_libsvm(head) else read_delimited)(content, request)


def _unsupported(why: str) -> InvalidInput:
    formats = (
        "CSV, JSON, JSON Lines, Parquet, Arrow, xlsx, xls, ods, ARFF or LIBSVM text, gzipped or not"
    )
    return InvalidInput("unsupported_format", f"{why} Send {formats}.")
