"""What the commands show. Results go to standard output; progress and warnings to standard error.

rich is imported where it is used: a redirected prediction needs none of it.
"""

import csv
import io
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import IO, TYPE_CHECKING, Any

from foldwise.errors import Notice

if TYPE_CHECKING:
    from rich.console import Console

    from foldwise.api.routes.jobs import Job
    from foldwise.api.routes.models import CrossValidation, Model

# About a screenful. The JSON and the HTML page have everything.
_MOST_ROWS = 20
_REDIRECTED_WIDTH = 160


def printable(text: str) -> str:
    """Escape control characters, by which a cell's text could command the terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def show_warnings(warnings: Iterable[Notice]) -> None:
    for warning in warnings:
        print(f"Warning: {printable(warning['message'])}", file=sys.stderr)


@contextmanager
def progress_bar() -> Iterator[Callable[[Job], None]]:
    if not sys.stderr.isatty():
        yield lambda job: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    label = TextColumn("{task.description}", markup=False)
    columns = label, BarColumn(), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Uploading", total=None)

        def advance(job: Job) -> None:
            done, total = job["progress"]["done"], job["progress"]["total"]
            text = job["note"] or ("Queued" if job["status"] == "queued" else "Training")
            bar.update(task, description=printable(text), completed=done, total=total or None)

        yield advance


@contextmanager
def csv_output() -> Iterator[IO[bytes]]:
    """Standard output; or, at a terminal, a file whose first rows are then shown as a table."""
    if not sys.stdout.isatty():
        yield sys.stdout.buffer
        return
    with tempfile.TemporaryFile() as file:
        yield file
        file.seek(0)
        rows = csv.reader(io.TextIOWrapper(file, "utf-8", newline=""))
        if names := next(rows, None):
            _predictions(names, rows)


def title(model: Model) -> str:
    return f"{model['name']}@{model['version']} ({model['id']})" if model["name"] else model["id"]


def show_table(
    names: Sequence[str], rows: Sequence[Sequence[object]], most: int = _MOST_ROWS
) -> None:
    _table(_console(), names, rows[:most], max(len(rows) - most, 0), "--json prints them all.")


def show_report(model: Model, report: CrossValidation) -> None:
    console, metric = _console(), report["metric"]
    params = ", ".join(f"{key} {cell(value)}" for key, value in model["params"].items())
    console.print(f"Model {title(model)}", style="bold")
    console.print(
        printable(f'{model["type"]} ({params}) predicts "{model["target"]}" ')
        + f"from {len(model['features']):,} column(s), trained on {model['rows']:,} rows."
    )
    if (threshold := model.get("threshold")) is not None:
        positive = f'It predicts "{model["positive_class"]}"'
        console.print(printable(f"{positive} from a probability of {cell(threshold)}."))
    _verdict(console, report["diagnosis"])
    if report["folds"]:
        folds = [
            [f["fold"], f["validation_rows"], f["train"][metric], f["validation"][metric]]
            for f in report["folds"]
        ]
        _listing(console, ["fold", "rows", f"training {metric}", f"validation {metric}"], folds)
    _metrics(console, report)
    if len(importance := model.get("importance", [])) > 1:
        shares = [[entry["column"], round(entry["value"], 3)] for entry in importance]
        _listing(console, ["column", "importance"], shares)
    if terms := model["coefficients"]:
        names = [n for n in ("class", "term", "value", "std_error", "p_value") if n in terms[0]]
        _listing(console, names, [[dict(term).get(name) for name in names] for term in terms])


def _predictions(names: list[str], rows: Iterator[list[str]]) -> None:
    """Numbers are rounded for the eye, but a label or a kept cell such as 01234 stays as it is."""
    is_class = any(name.startswith(("probability(", "distance")) for name in names)
    labels = len(names) - names[::-1].index("prediction") - (not is_class)
    first = [
        [place, *row[:labels], *(None if c in ("", "NA") else float(c) for c in row[labels:])]
        for place, row in enumerate(islice(rows, _MOST_ROWS), 1)
    ]
    more = sum(1 for _ in rows)
    _table(_console(), ["row", *names], first, more, "Use --output FILE for them all.")


def _verdict(console: Console, diagnosis: Mapping[str, Any]) -> None:
    console.print()
    if verdict := diagnosis["verdict"]:
        colour = "green" if verdict == "good_fit" else "yellow"
        console.print(f"Verdict: {verdict.replace('_', ' ')}", style=f"bold {colour}")
    console.print(printable(diagnosis["reason"]))
    for advice in diagnosis["advice"]:
        console.print(printable(f"- {advice}"))


def _metrics(console: Console, report: CrossValidation) -> None:
    columns = {
        "mean": report["mean"],
        "std error": report["std_error"],
        "pooled": report["pooled"],
        "baseline": report["baseline"],
        "test": report["test"],
    }
    known = {title: own for title, own in columns.items() if own and set(own.values()) != {None}}
    if known:
        rows = [[metric, *(own.get(metric) for own in known.values())] for metric in report["mean"]]
        _listing(console, ["metric", *known], rows)


def _listing(console: Console, names: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    more = max(len(rows) - _MOST_ROWS, 0)
    _table(console, names, rows[:_MOST_ROWS], more, "`foldwise report --html FILE` shows more.")


def _table(
    console: Console, names: Sequence[str], rows: Sequence[Sequence[object]], more: int, hint: str
) -> None:
    from rich import box
    from rich.table import Table

    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for place, name in enumerate(names):
        is_text = any(isinstance(row[place], str) for row in rows)
        table.add_column(printable(name), justify="left" if is_text else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(cell, row))
    console.print()
    console.print(table)
    if more:
        console.print(f"... and {more:,} more. {hint}", style="dim")


def _console() -> Console:
    from rich.console import Console

    # Redirected, a table keeps each row on one line.
    width = None if sys.stdout.isatty() else _REDIRECTED_WIDTH
    return Console(
        width=width, markup=False, emoji=False, highlight=False
    )  # Users' text stays text.


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1e5 <= abs(value) < 1e12 else f"{value:,.5g}"
    return "-" if value is None else printable(str(value))
