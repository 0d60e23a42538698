"""Each part of a model's score as a curve, a set of levels or a surface, in the data's units."""

from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict, cast

import numpy as np
from pydantic import Field

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector, cut
from foldwise.core.tasks import Label
from foldwise.model.explanation import Explanation, ScoreScale
from foldwise.model.fitted import Model
from foldwise.model.parts import Part, untransformed
from foldwise.terms.block import BLOCK_CELLS, Block
from foldwise.terms.calendar import Days
from foldwise.terms.numbers import transformed

# A polynomial has a surface for every pair of numbers; the strongest are shown.
_MOST_SURFACES = 50
# A surface has at most so many values along a side: even knots, or the commonest levels.
_LONGEST_SIDE = 41


class Axis(TypedDict):
    """A number, with `x`, or a category, with `levels`."""

    name: Annotated[str, Field(description="The column, or what is taken of it: `month(sold)`.")]
    column: Annotated[str, Field(description="The table's column.")]
    x: NotRequired[Annotated[list[float], Field(description="Ascending, in the data's units.")]]
    dates: NotRequired[Annotated[list[str], Field(description="`x`, if it counts days, as times.")]]
    levels: NotRequired[Annotated[list[str], Field(description="With `(missing)` and `(other)`.")]]


Effect = TypedDict(
    "Effect",
    {
        "name": Annotated[str, Field(description="The axes' names, joined by `*`.")],
        "kind": Annotated[Literal["curve", "levels", "surface"], Field(description="Its shape.")],
        "class": NotRequired[Annotated[Label, Field(description="With more than two classes.")]],
        "strength": Annotated[
            float | None, Field(description="Its mean absolute value over the training rows.")
        ],
        "axes": Annotated[list[Axis], Field(description="One, or two for a surface.")],
        "values": Annotated[
            list[float] | list[list[float]],
            Field(description="What it adds to the score: `values[i]`, or `values[i][j]`."),
        ],
        "missing": NotRequired[Annotated[float, Field(description="A curve's value at a gap.")]],
    },
)


class Effects(TypedDict):
    scale: Annotated[ScoreScale, Field(description="What the baseline and the effects add up to.")]
    baseline: Annotated[
        float | list[float], Field(description="The mean score; a list past two classes.")
    ]
    effects: Annotated[list[Effect], Field(description="The strongest first.")]


class _Grid(NamedTuple):
    axis: Axis
    points: Vector  # a number's values, or a category's codes


def describe_effects(model: Model, most: int | None = None) -> Effects:
    """Return the effects of the `most` strongest parts."""
    explanation = Explanation(model)
    parts, classes = explanation.explainer.parts, model.target.classes
    strengths = explanation.strengths
    shown = _shown(model, parts, np.argsort(-np.nan_to_num(strengths), kind="stable"))[:most]
    singles = _singles(explanation, [place for place in shown if len(parts[place]) == 1])
    effects = []
    for place in shown:
        shapes = singles[place] if place in singles else _surface(explanation, place)
        name = "*".join(axis["name"] for axis in shapes[0]["axes"])
        strength = None if np.isnan(strengths[place]) else float(strengths[place])
        for output, shape in enumerate(shapes):
            whose = {"class": classes[output]} if len(shapes) > 1 else {}
            effects.append(cast(Effect, {"name": name, **whose, "strength": strength, **shape}))
    baseline = explanation.baseline.tolist()
    return Effects(
        scale=explanation.scale,
        baseline=baseline if len(baseline) > 1 else baseline[0],
        effects=effects,
    )


def _shown(model: Model, parts: list[Part], ranked: Indices) -> list[int]:
    """Text, a kernel and a product of three numbers have no shape to draw."""
    dense = len(model.schema.numbers) + len(model.schema.categories)
    drawable = [int(p) for p in ranked if len(parts[p]) in (1, 2) and max(parts[p]) < dense]
    hidden = set([place for place in drawable if len(parts[place]) == 2][_MOST_SURFACES:])
    return [place for place in drawable if place not in hidden]


def _singles(explanation: Explanation, places: list[int]) -> dict[int, list[dict[str, Any]]]:
    """Each depends on one source alone, so one set of rows sweeps them all; the last is gaps."""
    numbers = explanation.model.schema.numbers
    sources = [explanation.explainer.parts[place][0] for place in places]
    grids = [_grid(explanation, source) for source in sources]
    rows = max((len(grid.points) for grid in grids), default=0)
    sweep = {
        source: np.append(np.resize(grid.points, rows), np.nan if source < len(numbers) else 0)
        for source, grid in zip(sources, grids, strict=True)
    }
    values, shapes = _evaluate(explanation, sweep, rows + 1, places), {}
    for j, (place, source, (axis, points)) in enumerate(zip(places, sources, grids, strict=True)):
        gappy = source < len(numbers) and numbers[source].flags_gaps
        shapes[place] = [
            {"kind": "curve" if "x" in axis else "levels", "axes": [axis]}
            | {"values": own[: len(points)].tolist()}
            | ({"missing": float(own[-1])} if gappy else {})
            for own in values[:, j]
        ]
    return shapes


def _surface(explanation: Explanation, place: int) -> list[dict[str, Any]]:
    part = explanation.explainer.parts[place]
    grids = [_grid(explanation, source, _LONGEST_SIDE) for source in part]
    mesh = np.meshgrid(*(grid.points for grid in grids), indexing="ij")
    sweep = {source: own.ravel() for source, own in zip(part, mesh, strict=True)}
    axes, shape = [grid.axis for grid in grids], mesh[0].shape
    return [
        {"kind": "surface", "axes": axes, "values": own.reshape(shape).tolist()}
        for own in _evaluate(explanation, sweep, mesh[0].size, [place])
    ]


def _grid(explanation: Explanation, source: int, most: int | None = None) -> _Grid:
    model = explanation.model
    schema, numbers = model.schema, len(model.schema.numbers)
    own = schema.numbers[source] if source < numbers else schema.categories[source - numbers]
    axis = Axis(name=own.name, column=schema.columns[own.column].name)
    if source >= numbers:
        category = schema.categories[source - numbers]
        counts = model.profile["levels"][source - numbers] if model.profile else None
        counts = np.ones(category.size) if counts is None else counts
        codes, labels = np.sort(np.argsort(-counts, kind="stable")[:most]), category.labels()
        axis["levels"] = [labels[code].removeprefix(f"{own.name}=") for code in codes]
        return _Grid(axis, codes.astype(np.float64))
    x = explanation.explainer.knots(source)
    if most and len(x) > most:
        x = x[np.linspace(0, len(x) - 1, most).round().astype(int)]
    axis["x"] = x.tolist()
    if isinstance(own, Days):
        axis["dates"] = (x * 86_400).round().astype("datetime64[s]").astype(str).tolist()
    return _Grid(axis, x)


def _evaluate(
    explanation: Explanation, sweep: dict[int, Vector], rows: int, places: list[int]
) -> Tensor:
    """Return these parts, shape (width, places, rows), as some sources take these values."""
    width = len(explanation.baseline) * len(explanation.explainer.parts)
    width = max(width, explanation.model.encoder.layout.dense, 1)
    blocks = (
        _block(explanation.model, sweep, s, rows) for s in cut(rows, 1 + BLOCK_CELLS // width)
    )
    return np.concatenate([explanation.by_part(block)[:, places] for block in blocks], axis=2)


def _block(model: Model, sweep: dict[int, Vector], span: slice, rows: int) -> Block:
    schema = model.schema
    block = schema.blank(len(range(rows)[span]))
    cells: list[Matrix] = [*block.numbers, *block.codes]
    for source, values in sweep.items():
        cells[source][:] = values[span]
    for j, (number, base) in enumerate(zip(schema.numbers, untransformed(schema), strict=True)):
        if number.transform:
            block.numbers[j] = transformed(block.numbers[base], number.transform, number.name)
    return block
