"""What a user can say about a table, and how much of one we will read."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, cast, get_args

from foldwise.errors import InvalidInput, TooLarge
from foldwise.tables.columns import ColumnType, Mark

Limit = Literal["decompressed_bytes", "columns", "json_bytes"]

# Each column stores them.
_MOST_MISSING = 20
_PAST = {
    "decompressed_bytes": ("table_too_large", "Once unpacked, the table is over {} bytes"),
    "columns": ("too_many_columns", "The table has more than {} columns"),
    "json_bytes": ("body_too_large", "The JSON is over {} bytes"),
}


@dataclass(frozen=True)
class ReadOptions:
    """Each option left at None is decided by the file's content."""

    types: Mapping[str, ColumnType] = field(default_factory=dict)
    encoding: str | None = None
    header: bool | None = None
    day_first: bool | None = None
    decimal: Mark | None = None
    sheet: str | None = None
    missing: tuple[str, ...] | None = None  # values that are gaps; if empty, none is guessed


@dataclass(frozen=True)
class Limits:
    decompressed_bytes: int = 8 << 30
    columns: int = 100_000
    json_bytes: int = 256 << 20

    def check(self, limit: Limit, size: int, what: str | None = None) -> None:
        if size > (allowed := getattr(self, limit)):
            code, usual = _PAST[limit]
            what = what or usual
            raise TooLarge(
                code,
                f"{what.format(f'{allowed:,}')}, the limit set by FOLDWISE_MAX_{limit.upper()}. "
                "Send less, or raise the limit.",
            )


DEFAULT_OPTIONS = ReadOptions()
DEFAULT_LIMITS = Limits()


def parse_types(text: str) -> dict[str, ColumnType]:
    """Read `zip:category,x:number`. A name may itself hold commas and colons."""
    types: dict[str, ColumnType] = {}
    pending = ""
    for piece in text.split(","):
        name, _, kind = (pending + piece).rpartition(":")
        if name.strip() and kind.strip() in get_args(ColumnType):
            types[name.strip()], pending = cast(ColumnType, kind.strip()), ""
        else:
            pending += piece + ","
    if pending.strip(", "):
        raise InvalidInput(
            "invalid_types",
            f'types has "{pending[:-1]}". Write column:type, as in zip:category,x:number, '
            f"where the type is one of {', '.join(get_args(ColumnType))}.",
        )
    return types


def parse_missing(text: str) -> tuple[str, ...] | None:
    """Read `-999,unknown`, or `none`."""
    values = tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))
    if len(values) > _MOST_MISSING or len(text) > 50 * _MOST_MISSING:
        detail = f"missing takes up to {_MOST_MISSING} short values, as in missing=-999,unknown."
        raise InvalidInput("invalid_missing", detail)
    return () if values == ("none",) else values or None
