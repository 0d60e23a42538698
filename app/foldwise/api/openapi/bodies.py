"""Request bodies, which FastAPI cannot see: routes read their own."""

from typing import Annotated, Any, TypedDict

from pydantic import Field, TypeAdapter

from foldwise.api.openapi import examples
from foldwise.api.problems import Problem
from foldwise.tuning.spec import JobSpec

Cell = float | str | bool | None


class Rows(TypedDict):
    rows: Annotated[list[dict[str, Cell]], Field(description="An object a row; null is a gap.")]


class Columns(TypedDict):
    columns: Annotated[dict[str, list[Cell]], Field(description="A list a column; null is a gap.")]


class JobRequest(JobSpec):
    """What to train. Give the table as `dataset`, a stored table's id, or inline as `data`."""

    data: Rows | Columns | list[dict[str, Cell]] | None = Field(
        None, description="The table itself, in place of `dataset`."
    )


_SCHEMAS = "#/components/schemas/"
_FILE = {
    "type": "string",
    "format": "binary",
    "description": "A table, in any format that is read.",
}


def named(schema: str) -> dict[str, str]:
    return {"$ref": _SCHEMAS + schema}


def own_schemas() -> dict[str, Any]:
    """Return those that only these bodies and the errors name."""
    adapter = TypeAdapter(tuple[JobRequest, Problem])
    forms = [named("Rows"), named("Columns"), TypeAdapter(list[dict[str, Cell]]).json_schema()]
    # Given the union bare, openapi-python-client writes code that fails on the list in it.
    table = {"description": "By rows, by columns, or a list of rows.", "allOf": [{"anyOf": forms}]}
    return {**adapter.json_schema(ref_template=_SCHEMAS + "{model}")["$defs"], "Table": table}


def _form(**parts: object) -> dict[str, Any]:
    return {"schema": {"type": "object", "properties": parts, "required": list(parts)}}


def table_body(columns: dict[str, Any], required: bool = False) -> dict[str, Any]:
    """For the `openapi_extra` of a route that takes a table, with an example in two forms."""
    rows = [columns, *zip(*columns.values(), strict=True)]
    content = {
        "application/json": {
            "schema": named("Table"),
            "example": {"columns": columns},
        },
        "text/csv": {
            "schema": {"type": "string"},
            "example": "".join(",".join(map(str, row)) + "\n" for row in rows),
        },
        "application/octet-stream": {"schema": _FILE},
        "multipart/form-data": _form(file=_FILE),
    }
    return {"requestBody": {"required": required, "content": content}}


_SPEC = {
    "type": "string",
    "description": "The spec, as JSON. The example suits examples/flats.csv.",
    "example": examples.FORM_SPEC,
}
_JOB = {
    "application/json": {"schema": named("JobRequest"), "examples": examples.JOBS},
    "multipart/form-data": _form(file=_FILE, spec=_SPEC),
}
JOB_BODY = {"requestBody": {"required": True, "content": _JOB}}
