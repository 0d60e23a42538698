"""A column's type and how its cells were read, carried in the Arrow schema."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from typing import Literal

import msgspec
import pyarrow as pa

ColumnType = Literal["number", "category", "boolean", "datetime", "text", "sparse"]
Mark = Literal["point", "comma"]

ARROW_TYPES: dict[ColumnType, pa.DataType] = {
    "number": pa.float64(),
    "category": pa.string(),
    "boolean": pa.bool_(),
    "datetime": pa.timestamp("us"),
    "text": pa.string(),
    "sparse": pa.map_(pa.int32(), pa.float64()),
}
FORMAT = 2  # of a column that is settled now
_METADATA_KEY = b"foldwise"
_NUMERAL = re.compile(r"[+-]?[0-9]{1,25}(\.[0-9]{0,25})?([eE][+-]?[0-9]{1,3})?")
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,.'\s][0-9]{3})+")
_SHORT_WORDS = frozenset({"no", "on", "off"})


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that is needed to read new cells as this column's were read.

    A gap is always an Arrow null: number columns hold neither NaN nor infinity.
    """

    name: str
    type: ColumnType
    decimal: Mark = "point"
    grouped: bool = False  # the other mark stands between thousands; in codes, any mark may
    day_first: bool | None = None
    folded: bool = False  # "Paris" and "PARIS" are one level
    by_value: bool = False  # "01234", "1234" and "1234.0" are one level
    first_index: int = 0  # of a sparse column: 1 if its LIBSVM file counted from 1
    missing: tuple[str, ...] = ()  # values that are gaps, such as -999
    clock: bool = False  # a datetime that holds times of day, all on 1970-01-01
    periods: bool = False  # 2024, 202404 and 2024/04 are dates
    format: int = 1  # the stored format whose rules read it, so that old models read as they did

    @property
    def missing_numbers(self) -> list[float]:
        return numbers_among(self.missing) if self.type == "number" else []

    @property
    def is_date(self) -> bool:
        return self.type == "datetime" and not self.clock

    @property
    def holds_labels(self) -> bool:
        return self.type in ("category", "text")

    def level_key(self, level: str) -> str:
        """Return the form in which spellings of one level are equal."""
        if self.grouped:
            level = ungrouped(level)
        if self.by_value and _NUMERAL.fullmatch(level):
            return str(Decimal(level).normalize())
        if not self.folded:
            return level
        plain = " ".join(unicodedata.normalize("NFKC", level).split())
        key = plain.casefold().removesuffix(".")
        if not _is_code(key):
            return key
        return plain if self.format == 1 else plain.removesuffix(".") or plain

    def field(self) -> pa.Field:
        metadata = {_METADATA_KEY: msgspec.json.encode(self)}
        return pa.field(self.name, ARROW_TYPES[self.type], metadata=metadata)


def numbers_among(values: Iterable[str]) -> list[float]:
    return [float(value) for value in values if _NUMERAL.fullmatch(value)]


def ungrouped(code: str) -> str:
    """A spreadsheet may show the code 98039 as 98,039."""
    return re.sub(r"\D", "", code) if _GROUPED.fullmatch(code) else code


def _is_code(key: str) -> bool:
    """Case may carry meaning among one or two letters: genotypes (AaBb), ratings (Aaa), units."""
    return len(set(filter(str.isalpha, key))) <= 2 and key not in _SHORT_WORDS


def columns_of(schema: pa.Schema) -> list[Column]:
    decoder = msgspec.json.Decoder(Column)
    return [decoder.decode(field.metadata[_METADATA_KEY]) for field in schema]
