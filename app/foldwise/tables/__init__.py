"""From bytes to a typed Arrow table."""

from foldwise.tables.columns import ARROW_TYPES, Column, ColumnType, columns_of
from foldwise.tables.description import ColumnSummary, Description
from foldwise.tables.formats.json_table import JsonTable
from foldwise.tables.formats.json_text import decode_json
from foldwise.tables.kept import Kept
from foldwise.tables.names import suggestion
from foldwise.tables.options import Limits, ReadOptions, parse_missing, parse_types
from foldwise.tables.reading import open_table, read_as, read_table, store_table

__all__ = [
    "ARROW_TYPES",
    "Column",
    "ColumnSummary",
    "ColumnType",
    "Description",
    "JsonTable",
    "Kept",
    "Limits",
    "ReadOptions",
    "columns_of",
    "decode_json",
    "open_table",
    "parse_missing",
    "parse_types",
    "read_as",
    "read_table",
    "store_table",
    "suggestion",
]
