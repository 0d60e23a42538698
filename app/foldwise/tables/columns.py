"""A column's type and how its cells were read, carried in the Arrow schema."""

import re
import unicodedata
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
_METADATA_KEY = b"foldwise"
_NUMERAL = re.compile(r"[+-]?[0-9]{1,25}(\.[0-9]{0,25})?([eE][+-]?[0-9]{1,3})?")
_SHORT_WORDS = frozenset({"no", "on", "off"})


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that is needed to read new cells as this column's were read.

    A gap is always an Arrow null: number columns hold neither NaN nor infinity.
    """

    name: str
    type: ColumnType
    decimal: Mark = "point"
    grouped: bool = False  # the other mark stands between thousands
    day_first: bool | None = None
    folded: bool = False  # "Paris" and "PARIS" are one level
    by_value: bool = False  # "01234", "1234" and "1234.0" are one level
    first_index: int = 0  # of a sparse column: 1 if its LIBSVM file counted from 1

    @property
    def holds_labels(self) -> bool:
        return self.type in ("category", "text")

    def level_key(self, level: str) -> str:
        """Return the form in which spellings of one level are equal."""
        if self.by_value and _NUMERAL.fullmatch(level):
            return str(Decimal(level).normalize())
        if not self.folded:
            return level
        plain = " ".join(unicodedata.normalize("NFKC", level).split())
        key = plain.casefold().removesuffix(".")
        return plain if _is_code(key) else key

    def field(self) -> pa.Field:
        metadata = {_METADATA_KEY: msgspec.json.encode(self)}
        return pa.field(self.name, ARROW_TYPES[self.type], metadata=metadata)


def _is_code(key: str) -> bool:
    """Case may carry meaning among one or two letters: genotypes (AaBb), ratings (Aaa), units."""
    return len(set(filter(str.isalpha, key))) <= 2 and key not in _SHORT_WORDS


def columns_of(schema: pa.Schema) -> list[Column]:
    decoder = msgspec.json.Decoder(Column)
    return [decoder.decode(field.metadata[_METADATA_KEY]) for field in schema]
