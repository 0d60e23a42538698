"""The parts of the OpenAPI document that FastAPI cannot see: routes read their own bodies."""

from typing import Annotated, Any

from fastapi import FastAPI
from pydantic import Field, TypeAdapter
from typing_extensions import TypedDict

from foldwise.api.problems import PROBLEM_JSON, Problem
from foldwise.tuning.spec import JobSpec

Cell = float | str | bool | None


class Rows(TypedDict):
    rows: Annotated[
        list[dict[str, Cell]], Field(description="An object for each row; null is a gap.")
    ]


class Columns(TypedDict):
    columns: Annotated[
        dict[str, list[Cell]], Field(description="A list for each column; null is a gap.")
    ]


class JobRequest(JobSpec):
    """What to train. Give the table as `dataset`, a stored table's id, or inline as `data`."""

    data: Rows | Columns | list[dict[str, Cell]] | None = Field(
        None, description="The table itself, in place of `dataset`."
    )


_SCHEMAS = "#/components/schemas/"
_FILE = {"type": "string", "format": "binary"}

_FLATS = {
    "area": [31, 38, 44, 52, 57, 63, 70, 76, 85, 92, 104, 118],
    "rooms": [1, 1, 2, 2, 2, 3, 3, 3, 4, 3, 4, 5],
    "rent": [505, 560, 665, 720, 790, 865, 915, 990, 1105, 1120, 1290, 1465],
}
_FLATS_CSV = "".join(
    ",".join(map(str, row)) + "\n" for row in [_FLATS, *zip(*_FLATS.values(), strict=True)]
)
# Running the example of POST /jobs makes the model that the other examples name.
EXAMPLE_MODEL = "flats"
_SPEC = {"target": "rent", "name": EXAMPLE_MODEL, "model": {"type": "ridge"}}


def _named(schema: str) -> dict[str, str]:
    return {"$ref": _SCHEMAS + schema}


def _body(content: dict[str, Any]) -> dict[str, Any]:
    return {"requestBody": {"required": True, "content": content}}


def _form(**parts: object) -> dict[str, Any]:
    return {"schema": {"type": "object", "properties": parts, "required": list(parts)}}


def table_body(columns: dict[str, Any], csv: str) -> dict[str, Any]:
    """For the `openapi_extra` of a route that takes a table, with an example in two forms."""
    table = {"anyOf": [_named("Rows"), _named("Columns")]}
    return _body(
        {
            "application/json": {"schema": table, "example": {"columns": columns}},
            "text/csv": {"schema": {"type": "string"}, "example": csv},
            "application/octet-stream": {"schema": _FILE},
            "multipart/form-data": _form(file=_FILE),
        }
    )


DATASET_BODY = table_body(_FLATS, _FLATS_CSV)
JOB_BODY = _body(
    {
        "application/json": {
            "schema": _named("JobRequest"),
            "example": {**_SPEC, "data": {"columns": _FLATS}},
        },
        "multipart/form-data": _form(
            file=_FILE, spec={"type": "string", "description": "The spec, as JSON."}
        ),
    }
)
PROBLEMS: dict[int | str, dict[str, Any]] = {
    status: {"description": meaning, "content": {PROBLEM_JSON: {"schema": _named("Problem")}}}
    for status, meaning in {"4XX": "The request is refused.", "5XX": "The service failed."}.items()
}


def complete_document(app: FastAPI, schemas: dict[str, Any]) -> None:
    """Add the schemas named above, some more and the key, when the document is first asked for."""
    generate = app.openapi

    def document() -> dict[str, Any]:
        if app.openapi_schema is None:
            generated = generate()
            components = generated["components"]
            components["schemas"] = _own_schemas() | schemas | components["schemas"]
            components["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
            generated["security"] = [{"key": []}, {}]
        return generate()

    app.openapi = document  # type: ignore[method-assign]


def _own_schemas() -> dict[str, Any]:
    adapter = TypeAdapter(tuple[JobRequest, Problem])
    return dict(adapter.json_schema(ref_template=_SCHEMAS + "{model}")["$defs"])
