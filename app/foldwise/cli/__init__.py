"""The `foldwise` command. Each command imports what it needs, so that all start quickly."""

import sys

import typer

from foldwise.cli import models, service
from foldwise.cli.display import printable
from foldwise.errors import FoldwiseError

app = typer.Typer(
    help="Post a table, get a cross-validated model, and serve it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(service.serve)
app.command()(service.worker)
app.command()(models.train)
app.command()(models.report)
app.command()(models.predict)


def main() -> None:
    try:
        app(prog_name="foldwise")
    except FoldwiseError as error:
        sys.exit(f"Error: {printable(error.detail)}")
