"""The commands that use a running service, through the client."""

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from foldwise.cli import display
from foldwise.errors import InvalidInput

if TYPE_CHECKING:
    from foldwise.api.routes.jobs import Job
    from foldwise.client import Client
    from foldwise.client.client import Reading

_READING = "Reading the file"

File = Annotated[Path, Argument(help="A table in any format that is read; - is standard input.")]
ModelName = Annotated[str, Argument(help="An id, a name, name@3 or name@alias.")]
Url = Annotated[
    str | None,
    Option(
        envvar="FOLDWISE_URL",
        show_default="http://127.0.0.1:8000",
        help="The service. Any key is read from FOLDWISE_API_KEY.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print the report as JSON.")]
Types = Annotated[str | None, Option(help="As zip:category,x:number.", rich_help_panel=_READING)]
Encoding = Annotated[str | None, Option(help="Such as cp1250.", rich_help_panel=_READING)]
Header = Annotated[bool | None, Option(help="A row names the columns.", rich_help_panel=_READING)]
DayFirst = Annotated[
    bool | None,
    Option("--day-first/--month-first", help="3/4 is 3 April, or not.", rich_help_panel=_READING),
]
Decimal = Annotated[
    Literal["point", "comma"] | None, Option(help="The decimal mark.", rich_help_panel=_READING)
]
Sheet = Annotated[str | None, Option(help="The workbook's sheet.", rich_help_panel=_READING)]

_FORMATS: dict[str, Literal["csv", "arrow", "json"]] = {
    ".csv": "csv",
    ".arrow": "arrow",
    ".feather": "arrow",
    ".json": "json",
}


def train(
    file: File,
    target: Annotated[str, Option(help="The column to predict.")],
    model: Annotated[
        list[str] | None, Option(show_default="auto", help="A type. Repeat it to compare several.")
    ] = None,
    name: Annotated[str | None, Option(help="The model becomes this name's next version.")] = None,
    exclude: Annotated[list[str] | None, Option(help="A column to leave out. Repeatable.")] = None,
    spec: Annotated[str, Option(help='More of the spec, as JSON: {"cv": {"folds": 10}}.')] = "{}",
    url: Url = None,
    as_json: AsJson = False,
    types: Types = None,
    encoding: Encoding = None,
    header: Header = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
) -> None:
    """Cross-validate and train a model on a file, and show its report."""
    given = {
        "name": name,
        "exclude": exclude,
        "model": model[0] if model and not model[1:] else model,
    }
    fields = _parsed(spec) | {field: value for field, value in given.items() if value}
    fields |= _reading(encoding, header, day_first, decimal, sheet) | {"types": types}
    with _client(url) as client:
        job = _follow(client, _table(file), target, fields)
        display.show_warnings(job["warnings"])
        _show(client, job["model"] or "", as_json, shown=job["warnings"])


def report(
    model: ModelName,
    html: Annotated[Path | None, Option(help="Write it, with charts, to this file.")] = None,
    url: Url = None,
    as_json: AsJson = False,
) -> None:
    """Show a model's cross-validation report."""
    with _client(url) as client:
        if html is None:
            _show(client, model, as_json, shown=[])
        else:
            client.save_report(model, html)
            print(f"Wrote {html}.", file=sys.stderr)


def predict(
    model: ModelName,
    file: File,
    output: Annotated[
        Path | None, Option("--output", "-o", help="A .csv, .arrow or .json file to write.")
    ] = None,
    interval: Annotated[float | None, Option(help="Add bounds for this share, as 0.9.")] = None,
    url: Url = None,
    encoding: Encoding = None,
    header: Header = None,
    day_first: DayFirst = None,
    decimal: Decimal = None,
    sheet: Sheet = None,
) -> None:
    """Predict a file's rows: as a table at a terminal, and as CSV when redirected."""
    form = "csv" if output is None else _format_of(output, file)
    reading = _reading(encoding, header, day_first, decimal, sheet)
    with _client(url) as client, display.csv_output() as screen:
        table, destination = _table(file), output or screen
        warnings = client.save_predictions(model, table, destination, interval, form, **reading)
    if output is not None and form == "json":
        warnings = json.loads(output.read_bytes())["warnings"]
    display.show_warnings(warnings)


def _client(url: str | None) -> "Client":
    from foldwise.client import Client

    return Client(url)


def _follow(client: "Client", table: Path | bytes, target: str, fields: dict[str, Any]) -> "Job":
    with display.progress_bar() as advance:
        job = client.submit(table, target, **fields)
        try:
            return client.wait(job, advance)
        except KeyboardInterrupt:
            client.cancel(job)
            print(f"Cancelled job {job['id']}.", file=sys.stderr)
            raise typer.Exit(130) from None


def _show(client: "Client", model: str, as_json: bool, shown: list[Any]) -> None:
    found = client.report(model)
    if as_json:
        print(json.dumps(found, indent=2))
    else:
        display.show_report(client.model(found["model"]), found)
        display.show_warnings([warning for warning in found["warnings"] if warning not in shown])


def _table(file: Path) -> Path | bytes:
    return sys.stdin.buffer.read() if str(file) == "-" else file


def _reading(
    encoding: str | None,
    header: bool | None,
    day_first: bool | None,
    decimal: str | None,
    sheet: str | None,
) -> "Reading":
    return {
        "encoding": encoding,
        "header": header,
        "day_first": day_first,
        "decimal": decimal,
        "sheet": sheet,
    }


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


def _format_of(output: Path, file: Path) -> Literal["csv", "arrow", "json"]:
    if output.exists() and file.exists() and output.samefile(file):
        raise InvalidInput("invalid_output", f'--output would replace the rows in "{file}".')
    if (suffix := output.suffix.lower() or ".csv") not in _FORMATS:
        detail = f'--output ends in "{suffix}". Choose from {", ".join(_FORMATS)}.'
        raise InvalidInput("invalid_output", detail)
    return _FORMATS[suffix]
