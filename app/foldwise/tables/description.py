"""What a user is told about a stored table."""

from typing import Annotated, Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from foldwise.errors import Notice
from foldwise.tables.columns import ColumnType, Mark


class FileForm(TypedDict):
    """How the file was read."""

    format: Literal[
        "csv", "json", "jsonl", "parquet", "arrow", "xlsx", "xls", "ods", "arff", "libsvm"
    ]
    compression: NotRequired[Literal["gzip"]]
    encoding: NotRequired[str]
    separator: NotRequired[str]
    sheet: NotRequired[str]
    header_line: NotRequired[int | None]


class Level(TypedDict):
    value: str | bool
    count: int


class ColumnSummary(TypedDict):
    name: str
    type: ColumnType
    missing: int
    min: NotRequired[float | str]
    max: NotRequired[float | str]
    missing_values: NotRequired[
        Annotated[list[str], Field(description="Values that are read as gaps, such as -999.")]
    ]
    decimal: NotRequired[Mark]
    day_first: NotRequired[bool]
    levels: NotRequired[int]
    commonest: NotRequired[list[Level]]
    values: NotRequired[Annotated[int, Field(description="How many a sparse column holds.")]]
    first_index: NotRequired[Annotated[int, Field(description="Where its indices start: 0 or 1.")]]
    last_index: NotRequired[Annotated[int, Field(description="Its highest index.")]]


class Description(TypedDict):
    rows: int
    columns: list[ColumnSummary]
    warnings: list[Notice]
    read_as: FileForm
