"""The commands that train a model, show its report and predict with it."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Option

from foldwise.cli import display
from foldwise.cli.options import (
    AsJson,
    Dataset,
    FileOrDataset,
    ModelName,
    Types,
    Url,
    connect,
    print_json,
    reads_a_file,
    table_of,
)
from foldwise.errors import InvalidInput

if TYPE_CHECKING:
    from foldwise.api.routes.jobs import Job
    from foldwise.client import Client

_FORMATS: dict[str, Literal["csv", "arrow", "json"]] = {
    ".csv": "csv",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".json": "json",
}


@reads_a_file
def train(
    target: Annotated[str, Option(help="The column to predict.")],
    file: FileOrDataset = None,
    model: Annotated[
        list[str] | None, Option(show_default="auto", help="A type. Repeat it to compare several.")
    ] = None,
    name: Annotated[str | None, Option(help="The model becomes this name's next version.")] = None,
    exclude: Annotated[list[str] | None, Option(help="A column to leave out. Repeatable.")] = None,
    threshold: Annotated[
        float | None, Option(help="The probability from which the positive class is predicted.")
    ] = None,
    costs: Annotated[
        str | None, Option(help="Of a false positive and a false negative, as 1,10.")
    ] = None,
    spec: Annotated[str, Option(help='More of the spec, as JSON: {"cv": {"folds": 10}}.')] = "{}",
    dataset: Dataset = None,
    url: Url = None,
    as_json: AsJson = False,
    types: Types = None,
    **reading: Any,
) -> None:
    """Cross-validate and train a model on a file, and show its report."""
    given = {
        "name": name,
        "exclude": exclude,
        "model": model[0] if model and not model[1:] else model,
        "threshold": threshold,
        "costs": costs and _costs(costs),
        "dataset": dataset,
    }
    fields = _parsed(spec) | {name: own for name, own in given.items() if own not in (None, [])}
    with connect(url) as client:
        job = _follow(client, table_of(file, dataset), target, fields | reading | {"types": types})
        display.show_warnings(job["warnings"])
        _show(client, job["model"] or "", as_json, shown=job["warnings"])


def report(
    model: ModelName,
    html: Annotated[Path | None, Option(help="Write it, with charts, to this file.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show a model's cross-validation report."""
    with connect(url) as client:
        if html is None:
            _show(client, model, as_json, shown=[])
        else:
            client.save_report(model, html)
            print(f"Wrote {html}.", file=sys.stderr)


@reads_a_file
def predict(
    model: ModelName,
    file: FileOrDataset = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .csv, .arrow or .json file to write.")
    ] = None,
    interval: Annotated[float | None, Option(help="Add bounds for this share, as 0.9.")] = None,
    threshold: Annotated[float | None, Option(help="Override the model's threshold.")] = None,
    explain: Annotated[bool, Option("--explain", help="Add each column's contribution.")] = False,
    keep: Annotated[list[str] | None, Option(help="An input column to return. Repeatable.")] = None,
    distances: Annotated[bool | None, Option(help="An SVM's; by default up to 10 classes.")] = None,
    dataset: Dataset = None,
    url: Url = None,
    **reading: Any,
) -> None:
    """Predict a file's rows: as a table at a terminal, and as CSV when redirected."""
    form = "csv" if output is None else _format_of(output, file)
    asked: Any = reading | {"threshold": threshold, "explain": explain, "keep": keep}
    asked |= {"distances": distances, "dataset": dataset}
    with connect(url) as client, display.csv_output() as screen:
        table, destination = table_of(file, dataset), output or screen
        warnings = client.save_predictions(model, table, destination, interval, form, **asked)
    if output is not None and form == "json":
        warnings = json.loads(output.read_bytes())["warnings"]
    display.show_warnings(warnings)


def _follow(client: Client, table: object, target: str, fields: dict[str, Any]) -> Job:
    with display.progress_bar() as advance:
        job = client.submit(table, target, **fields)
        try:
            return client.wait(job, advance)
        except KeyboardInterrupt:
            client.cancel(job)
            print(f"Cancelled job {job['id']}.", file=sys.stderr)
            raise typer.Exit(130) from None


def _show(client: Client, model: str, as_json: bool, shown: list[Any]) -> None:
    found = client.report(model)
    if as_json:
        print_json(found)
    else:
        display.show_report(client.model(found["model"]), found)
        display.show_warnings([warning for warning in found["warnings"] if warning not in shown])


def _costs(text: str) -> dict[str, float]:
    try:
        return dict(
            zip(("false_positive", "false_negative"), map(float, text.split(",")), strict=True)
        )
    except ValueError:
        detail = (
            f"--costs is \"{text:.80}\". Give a false positive's and a false negative's, as 1,10."
        )
        raise InvalidInput("invalid_spec", detail) from None


def _parsed(spec: str) -> dict[str, Any]:
    try:
        fields = json.loads(spec)
        if isinstance(fields, dict) and not {"table", "target"} & fields.keys():
            return fields
        cause = "it must be an object, without the table and the target"
    except ValueError as error:
        cause = str(error)
    example = '\'{"cv": {"folds": 10}}\''
    raise InvalidInput("invalid_spec", f"--spec cannot be read: {cause}. Write it as {example}.")


def _format_of(output: Path, file: Path | None) -> Literal["csv", "arrow", "json"]:
    if file and output.exists() and file.exists() and output.samefile(file):
        raise InvalidInput("invalid_output", f'--output would replace the rows in "{file}".')
    if (suffix := output.suffix.lower() or ".csv") not in _FORMATS:
        detail = f'--output ends in "{suffix}". Choose from {", ".join(_FORMATS)}.'
        raise InvalidInput("invalid_output", detail)
    return _FORMATS[suffix]
