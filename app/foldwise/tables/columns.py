"""A column's type and how its cells were read, carried in the Arrow schema."""

from typing import Literal

import msgspec
import pyarrow as pa

ColumnType = Literal["number", "category", "boolean", "datetime", "text"]

ARROW_TYPES: dict[ColumnType, pa.DataType] = {
    "number": pa.float64(),
    "category": pa.string(),
    "boolean": pa.bool_(),
    "datetime": pa.timestamp("us"),
    "text": pa.string(),
}
_METADATA_KEY = b"foldwise"


class Column(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that is needed to read new cells as this column's were read.

    A gap is always an Arrow null: number columns hold neither NaN nor infinity.
    """

    name: str
    type: ColumnType

    def level_key(self, level: str) -> str:
        """Return the form in which spellings of one level are equal."""
        return level

    def field(self) -> pa.Field:
        metadata = {_METADATA_KEY: msgspec.json.encode(self)}
        return pa.field(self.name, ARROW_TYPES[self.type], metadata=metadata)


def columns_of(schema: pa.Schema) -> list[Column]:
    decoder = msgspec.json.Decoder(Column)
    return [decoder.decode(field.metadata[_METADATA_KEY]) for field in schema]
