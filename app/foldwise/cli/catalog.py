"""The commands that store, list, alias and export."""

import sys
from collections.abc import Iterable, Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Option

from foldwise.cli import display
from foldwise.cli.options import (
    AsJson,
    File,
    ModelName,
    Types,
    Url,
    connect,
    print_json,
    reads_a_file,
    table_of,
)
from foldwise.errors import InvalidInput

Format = Literal["json", "sklearn", "onnx"]
Limit = Annotated[int, Option(min=1, help="List at most so many, the newest first.")]

_FORMATS: dict[str, Format] = {".joblib": "sklearn", ".onnx": "onnx", ".json": "json"}


@reads_a_file
def upload(file: File, url: Url = None, types: Types = None, **reading: Any) -> None:
    """Store a table, and print its id."""
    with connect(url) as client:
        dataset = client.upload(table_of(file), types=types, **reading)
    print(dataset["id"])
    display.show_warnings(dataset["warnings"])


def alias(
    alias: Annotated[str, Argument(help="name@alias.")],
    model: Annotated[str | None, Argument(help="The model to point it at.")] = None,
    force: Annotated[bool, Option("--force", help="Allow a model of another name.")] = False,
    delete: Annotated[bool, Option("--delete", help="Remove the alias; its model stays.")] = False,
    url: Url = None,
) -> None:
    """Point an alias at a model, show where it points, or remove it."""
    if delete and model:
        raise InvalidInput("invalid_request", "Give either a MODEL or --delete.")
    with connect(url) as client:
        if delete:
            client.delete("aliases", alias)
            print(f"Removed {alias}.")
            return
        found = client.model(client.set_alias(alias, model, force)["model"] if model else alias)
    print(f"{alias} is {display.title(found)}.")


def export(
    model: ModelName,
    output: Annotated[
        Path | None, Option("--output", "-o", show_default="standard output", help="A file.")
    ] = None,
    format: Annotated[
        Format | None, Option(show_default="by the file's ending: .json, .joblib or .onnx")
    ] = None,
    url: Url = None,
) -> None:
    """Write a model with its preprocessing, to predict where the service does not run."""
    form = format or (_FORMATS.get(output.suffix.lower()) if output else "json")
    if form is None or (output is None and form != "json" and sys.stdout.isatty()):
        detail = f"Give an --output that ends in {', '.join(_FORMATS)}, or one and a --format."
        raise InvalidInput("invalid_output", detail)
    with connect(url) as client:
        client.export(model, output or sys.stdout.buffer, form)
    if output:
        print(f"Wrote {output}.", file=sys.stderr)


def models(
    name: Annotated[str | None, Option(help="Only this name's versions.")] = None,
    limit: Limit = 20,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the models."""
    with connect(url) as client:
        _list(client.models(name), limit, as_json, "id name version type metric score verdict")


def jobs(
    status: Annotated[str | None, Option(help="Such as running, or failed.")] = None,
    limit: Limit = 20,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """List the jobs."""
    with connect(url) as client:
        _list(client.jobs(status), limit, as_json, "id status model created_at")


def datasets(limit: Limit = 20, url: Url = None, as_json: AsJson = False) -> None:
    """List the stored tables."""
    with connect(url) as client:
        _list(client.datasets(), limit, as_json, "id rows column_count created_at")


def aliases(url: Url = None, as_json: AsJson = False) -> None:
    """List the aliases."""
    with connect(url) as client:
        _list(client.aliases(), sys.maxsize - 1, as_json, "alias model")


def _list(items: Iterable[Mapping[str, Any]], limit: int, as_json: bool, fields: str) -> None:
    found = list(islice(items, limit + 1))
    if as_json:
        print_json(found[:limit])
    else:
        rows = [[item[field] for field in fields.split()] for item in found[:limit]]
        display.show_table(fields.split(), rows, limit)
    if len(found) > limit:
        print("There are more: raise --limit.", file=sys.stderr)
