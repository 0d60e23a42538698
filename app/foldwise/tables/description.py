"""What a user is told about a stored table."""

from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import Field

from foldwise.errors import Notice
from foldwise.tables.columns import ColumnType, Mark


class FileForm(TypedDict):
    """How the file was read."""

    format: Annotated[
        Literal["csv", "json", "jsonl", "parquet", "arrow", "xlsx", "xls", "ods", "arff", "libsvm"],
        Field(description="Told by its content."),
    ]
    compression: NotRequired[Annotated[Literal["gzip"], Field(description="If it had any.")]]
    encoding: NotRequired[Annotated[str, Field(description="Of a text file.")]]
    separator: NotRequired[Annotated[str, Field(description="Between cells.")]]
    sheet: NotRequired[Annotated[str, Field(description="Of a workbook.")]]
    header_line: NotRequired[Annotated[int | None, Field(description="Where the names stood.")]]


class Level(TypedDict):
    value: Annotated[str | bool, Field(description="The cell.")]
    count: Annotated[int, Field(description="How many rows have it.")]


class ColumnSummary(TypedDict):
    name: Annotated[str, Field(description="As specs name it.")]
    type: Annotated[ColumnType, Field(description="How its cells were read.")]
    missing: Annotated[int, Field(description="How many gaps it has.")]
    min: NotRequired[Annotated[float | str, Field(description="Of numbers or dates.")]]
    max: NotRequired[Annotated[float | str, Field(description="Of numbers or dates.")]]
    missing_values: NotRequired[
        Annotated[list[str], Field(description="Values that are read as gaps, such as -999.")]
    ]
    decimal: NotRequired[Annotated[Mark, Field(description="The decimal mark read.")]]
    day_first: NotRequired[Annotated[bool, Field(description="Whether 3/4 is 3 April.")]]
    levels: NotRequired[Annotated[int, Field(description="How many distinct values.")]]
    commonest: NotRequired[Annotated[list[Level], Field(description="Of a category.")]]
    values: NotRequired[Annotated[int, Field(description="How many a sparse column holds.")]]
    first_index: NotRequired[Annotated[int, Field(description="Where its indices start: 0 or 1.")]]
    last_index: NotRequired[Annotated[int, Field(description="Its highest index.")]]


class Description(TypedDict):
    rows: Annotated[int, Field(description="How many it has.")]
    columns: Annotated[list[ColumnSummary], Field(description="In the table's order.")]
    warnings: Annotated[list[Notice], Field(description="What reading it noticed.")]
    read_as: Annotated[FileForm, Field(description="The file's form.")]
