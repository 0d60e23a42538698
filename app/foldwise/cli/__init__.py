"""The `foldwise` command. Each command imports what it needs, so that all start quickly."""

import sys
from typing import Any

import typer

from foldwise.cli import catalog, evaluations, models, service
from foldwise.cli.display import printable
from foldwise.errors import FoldwiseError

app = typer.Typer(
    help="Post a table, get a cross-validated model, and serve it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
_COMMANDS: dict[str, list[Any]] = {
    "Running the service": [service.serve, service.worker],
    "Training": [catalog.upload, models.train, models.report],
    "Using a model": [models.predict, catalog.alias, catalog.export],
    "Judging it on new rows": [evaluations.evaluate, evaluations.compare, evaluations.drift],
    "Lists": [catalog.models, catalog.jobs, catalog.datasets, catalog.aliases],
}
for panel, commands in _COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


def main() -> None:
    try:
        app(prog_name="foldwise")
    except FoldwiseError as error:
        sys.exit(f"Error: {printable(error.detail)}")
