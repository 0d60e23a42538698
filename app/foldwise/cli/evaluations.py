"""The commands that judge models on new rows."""

from typing import Annotated, Any

from typer import Option

from foldwise.cli import display
from foldwise.cli.options import (
    AsJson,
    Dataset,
    FileOrDataset,
    ModelName,
    Url,
    connect,
    print_json,
    reads_a_file,
    table_of,
)

Weighted = Annotated[bool, Option(help="Read the column of weights that the job named.")]


@reads_a_file
def evaluate(
    model: ModelName,
    file: FileOrDataset = None,
    dataset: Dataset = None,
    weighted: Weighted = True,
    url: Url = None,
    as_json: AsJson = False,
    **reading: Any,
) -> None:
    """Score a model on rows that hold its target."""
    with connect(url) as client:
        table = table_of(file, dataset)
        answer = client.evaluate(model, table, dataset=dataset, weighted=weighted, **reading)
    if as_json:
        print_json(answer)
        return
    print(f"{model} ({answer['model']}) on {answer['rows']:,} rows:")
    display.show_table(["metric", "score"], list(answer["metrics"].items()))
    if matrix := answer["confusion_matrix"]:
        pairs = zip(matrix["classes"], matrix["counts"], strict=True)
        names = ["actual", *(f"predicted {label}" for label in matrix["classes"])]
        display.show_table(names, [[str(label), *counts] for label, counts in pairs])
    display.show_warnings(answer["warnings"])


@reads_a_file
def compare(
    first: ModelName,
    second: ModelName,
    file: FileOrDataset = None,
    metric: Annotated[str | None, Option(show_default="the first model's own")] = None,
    dataset: Dataset = None,
    weighted: Weighted = True,
    url: Url = None,
    as_json: AsJson = False,
    **reading: Any,
) -> None:
    """Say which of two models is better on rows that hold their target, or that it is chance."""
    with connect(url) as client:
        options: Any = reading | {"dataset": dataset, "weighted": weighted}
        answer = client.compare(first, second, table_of(file, dataset), metric=metric, **options)
    if as_json:
        print_json(answer)
        return
    names = dict(zip(answer["models"], (first, second), strict=True))
    print(
        f"{names[answer['better']]} is better."
        if answer["better"]
        else "Neither is clearly better."
    )
    difference, error = map(display.cell, (answer["difference"], answer["std_error"]))
    print(
        f"The difference on {answer['rows']:,} rows is {difference}, with a standard error of "
        f"{error} (p = {answer['p_value']:.2g})."
    )
    rows = zip((first, second), answer["models"], answer["scores"], strict=True)
    display.show_table(["model", "id", answer["metric"]], list(rows))
    display.show_warnings(answer["warnings"])


@reads_a_file
def drift(
    model: ModelName,
    file: FileOrDataset = None,
    dataset: Dataset = None,
    url: Url = None,
    as_json: AsJson = False,
    **reading: Any,
) -> None:
    """Show how far new rows lie from a model's training rows."""
    with connect(url) as client:
        answer = client.drift(model, table_of(file, dataset), dataset=dataset, **reading)
    if as_json:
        print_json(answer)
        return
    columns = answer["columns"]
    drifted = sum(column["drifted"] for column in columns)
    print(f"{drifted:,} of {len(columns):,} columns drifted, in {answer['rows']:,} rows.")
    changes = [("(predictions)", answer["predictions"]), *((c["name"], c) for c in columns)]
    rows = [[name, f"{own['distance']:.3f}", "yes" * own["drifted"]] for name, own in changes]
    display.show_table(["column", "distance", "drifted"], rows)
    display.show_warnings(answer["warnings"])
