"""Arguments and options that several commands share."""

import inspect
import json
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Option

from foldwise.errors import InvalidInput

if TYPE_CHECKING:
    from foldwise.client import Client

_TABLE = "A table in any format that is read; - is standard input."
_PANEL: dict[str, Any] = {"rich_help_panel": "Reading the file"}

File = Annotated[Path, Argument(help=_TABLE)]
FileOrDataset = Annotated[Path | None, Argument(help=f"{_TABLE} Or give --dataset.")]
Dataset = Annotated[str | None, Option(help="A stored table's id, in place of a file.")]
ModelName = Annotated[str, Argument(help="An id, a name, name@3 or name@alias.")]
Url = Annotated[
    str | None,
    Option(
        envvar="FOLDWISE_URL",
        show_default="http://127.0.0.1:8000",
        help="The service. Any key is read from FOLDWISE_API_KEY.",
    ),
]
AsJson = Annotated[bool, Option("--json", help="Print the service's whole answer, as JSON.")]
Types = Annotated[str | None, Option(help="As zip:category,x:number.", **_PANEL)]

_READING = {
    "encoding": Annotated[str | None, Option(help="Such as cp1250.", **_PANEL)],
    "header": Annotated[bool | None, Option(help="A row names the columns.", **_PANEL)],
    "day_first": Annotated[
        bool | None, Option("--day-first/--month-first", help="3/4 is 3 April, or not.", **_PANEL)
    ],
    "decimal": Annotated[Literal["point", "comma"] | None, Option(help="The mark.", **_PANEL)],
    "sheet": Annotated[str | None, Option(help="The workbook's sheet.", **_PANEL)],
    "missing": Annotated[str | None, Option(help="Values that are gaps, as -999,-1.", **_PANEL)],
}


def reads_a_file(command: Callable[..., None]) -> Callable[..., None]:
    """Show typer the reading options in place of the command's `**reading`."""

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        command(**arguments)

    *own, _ = inspect.signature(command).parameters.values()
    own += [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=option)
        for name, option in _READING.items()
    ]
    with_options.__signature__ = inspect.Signature(own)  # type: ignore[attr-defined]
    return with_options


def connect(url: str | None) -> Client:
    from foldwise.client import Client

    return Client(url)


def table_of(file: Path | None, dataset: str | None = None) -> Path | bytes | None:
    if (file is None) == (dataset is None):
        raise InvalidInput("invalid_table", "Give either a FILE or --dataset.")
    return sys.stdin.buffer.read() if str(file) == "-" else file


def print_json(answer: object) -> None:
    print(json.dumps(answer, indent=2))
