"""Completes FastAPI's document, for readers of `/docs` and for generators of clients."""

import json
import re
from collections.abc import Iterator
from typing import Any

from fastapi import FastAPI

from foldwise.api.openapi.bodies import own_schemas
from foldwise.api.openapi.statuses import failures

DESCRIPTION = """Post a table, get a cross-validated model with an honest account of its error.

The examples run from the top of this page to the bottom. Start with `POST /jobs`: its first example
trains the model `flats`, which the others use.

If the service has a key, press **Authorize** and give it. The password that opened this page only
reads."""
# The page's order. Nothing is removed until all that needs it has run.
_SECTIONS = {
    "Jobs": "Train a model, and follow its job.",
    "Models": "What was trained, and how well it did.",
    "Predictions": "Use a model on new rows.",
    "Datasets": "Store a table once, for many jobs.",
    "Aliases": "Follow a model across retraining.",
    "Open Inference Protocol": "The routes that KServe, Triton and MLServer clients speak.",
    "Operations": "For load balancers and monitors.",
    "Pages": "For a browser.",
    "Removing": "Delete what the examples made.",
}
_KEY = {"type": "http", "scheme": "bearer", "description": "The API key, or the predict key."}


def complete_document(app: FastAPI, schemas: dict[str, Any]) -> None:
    """Do so when it is first asked for. `schemas` are further ones that the routes name."""
    generate = app.openapi

    def document() -> dict[str, Any]:
        if app.openapi_schema is None:
            _complete(generate(), schemas)
        return generate()

    app.openapi = document  # type: ignore[method-assign]


def _complete(document: dict[str, Any], further: dict[str, Any]) -> None:
    schemas = own_schemas() | further | document["components"]["schemas"]
    del schemas["HTTPValidationError"], schemas["ValidationError"]
    document["components"] = {"schemas": schemas, "securitySchemes": {"key": _KEY}}
    document["security"] = [{"key": []}, {}]
    document["tags"] = [{"name": name, "description": text} for name, text in _SECTIONS.items()]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            _complete_operation(path, method, operation)
    for node in list(_objects(document)):
        if node.get("type") == "array" and "prefixItems" not in node:
            node.setdefault("items", {})  # Generators refuse a list of nothing in particular.
        for name, field in node.get("properties", {}).items():
            _complete_field(name, field)
    for name, schema in schemas.items():
        schema["title"] = name  # Generators name their classes by it.


def _complete_operation(path: str, method: str, operation: dict[str, Any]) -> None:
    if method == "delete":
        operation["tags"] = ["Removing"]
    # FastAPI's summary is the function's name, such as "Cv Report By Query".
    operation["summary"] = re.split(r"(?<=\.)\s", operation["description"])[0].replace("`", "")
    for parameter in operation.get("parameters", []):
        schema = parameter["schema"]
        match schema.get("anyOf"):
            case [given, {"type": "null"}]:  # A parameter can be left out, but never be null.
                schema |= given
                del schema["anyOf"]
        if "examples" in parameter:
            schema.pop("default", None)  # The page would send it, and not the example.
    successes = {code: own for code, own in operation["responses"].items() if code < "300"}
    operation["responses"] = successes | failures(path, method, operation)
    for form in (form for own in successes.values() for form in own.get("content", {}).values()):
        if not form:
            form["schema"] = {"type": "string", "format": "binary"}
        for name, field in form.get("itemSchema", {}).get("properties", {}).items():
            field["description"] = "The job, as JSON." if name == "data" else "Not sent."


def _complete_field(name: str, field: dict[str, Any]) -> None:
    field.pop("title", None)
    if name == "type" and "const" in field:
        field.setdefault("description", "Names this type of model.")
    # Generators take a field that has a default to be required, so it is said in words.
    default = field.pop("default", None)
    if isinstance(default, str | float | int) and "description" in field:
        field["description"] += f" Default: `{json.dumps(default)}`."


def _objects(node: object) -> Iterator[dict[str, Any]]:
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from _objects(child)
