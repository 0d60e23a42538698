"""The `foldwise` command. Each command imports what it needs, so that all start quickly."""

import sys

import typer

from foldwise.cli import service
from foldwise.errors import FoldwiseError

app = typer.Typer(
    help="Post a table, get a cross-validated model, and serve it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(service.serve)
app.command()(service.worker)


def main() -> None:
    try:
        app(prog_name="foldwise")
    except FoldwiseError as error:
        sys.exit(f"Error: {error.detail}")
