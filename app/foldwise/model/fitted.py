"""A trained model: how it predicts, and the plain form in which it is stored."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.options import Params
from foldwise.engines.base import Decision
from foldwise.engines.linear_model import LinearFamily
from foldwise.errors import Conflict, InvalidInput
from foldwise.families import FAMILIES
from foldwise.metrics.readout import Readout
from foldwise.metrics.scored import Costs, Scored
from foldwise.metrics.scoring import Scoring
from foldwise.model.answers import ConfusionMatrix, Evaluation, nullable
from foldwise.model.intervals import Intervals
from foldwise.model.parts import Explainer, LinearExplainer
from foldwise.model.target import Target
from foldwise.tables.columns import Column
from foldwise.terms.block import Block, spans
from foldwise.terms.design import Design
from foldwise.terms.encoder import Encoder
from foldwise.terms.schema import Schema, name_kinds

FORMAT_VERSION = 2
# The last fields, in order. A model of format 1 has only the first; the others stay None.
_OPTIONAL = ("calibration", "threshold", "costs", "metric", "power", "log_link", "profile")


class Prediction(NamedTuple):
    values: Vector | Indices  # in the target's units, or places among the classes
    probabilities: Matrix | None = None
    distances: Matrix | None = None


@dataclass(frozen=True)
class Labelled:
    """Rows to score a finished model on."""

    design: Design
    target: Vector
    weights: Vector


class _Columns(msgspec.Struct):
    """Stored as one JSON text: joblib takes a second over the dicts of 10,000 columns."""

    schema: Schema
    target: Target
    weights: Column | None


@dataclass(frozen=True, eq=False)
class Model:
    type: str
    params: Params
    target: Target
    weights: Column | None
    encoder: Encoder
    values: dict[str, Any]
    calibration: Vector | None = None  # [slope, offsets...] that turn outputs into logits
    threshold: float | None = None  # None lets the sign of the output decide
    costs: tuple[float, float] | None = None  # of a false positive and a false negative
    metric: str | None = None  # the one that selected it
    power: float | None = None  # of its Tweedie deviance
    log_link: bool | None = None  # whether its outputs are the logarithm of the target's mean
    profile: dict[str, Any] | None = None  # of the training rows, from `with_profile`
    intervals: Intervals | None = None

    @property
    def schema(self) -> Schema:
        return self.encoder.layout.schema

    @cached_property
    def predictor(self) -> Callable[[Block], Decision]:
        return FAMILIES[self.type].predictor(self.encoder, self.values)

    def decision(self, block: Block) -> Decision:
        """Return the rows' outputs, with their offsets."""
        decision = self.predictor(block)
        if not self.schema.offsets:
            return decision
        assert block.offset is not None
        return decision._replace(outputs=decision.outputs + block.offset[:, None])

    @cached_property
    def explainer(self) -> Explainer | None:
        if isinstance(FAMILIES[self.type], LinearFamily):
            return LinearExplainer(self.encoder, np.asarray(self.values["coefficients"], float))
        return self.predictor if isinstance(self.predictor, Explainer) else None

    @cached_property
    def readout(self) -> Readout:
        return Readout(
            log_target=self.target.log or bool(self.log_link),
            classes=len(self.target.classes),
            positive=self.target.positive,
            logits=FAMILIES[self.type].logits,
            calibration=self.calibration,
            threshold=self.threshold,
        )

    def predict(self, block: Block) -> Prediction:
        return self.read(self.decision(block))

    def read(self, decision: Decision, threshold: float | None = None) -> Prediction:
        """`threshold` overrides the model's own."""
        outputs, distances = decision
        readout = self.readout if threshold is None else replace(self.readout, threshold=threshold)
        if not readout.classes:
            return Prediction(readout.predicted(outputs))
        chances = readout.probabilities(outputs) if readout.has_probabilities else None
        return Prediction(readout.labels(outputs), chances, distances)

    def interval(self, block: Block, predicted: Vector, level: float) -> tuple[Vector, Vector]:
        """Return bounds that hold this share of new rows, if they are like the training rows."""
        if self.intervals is None:
            raise InvalidInput(
                "no_interval",
                "Intervals come from a regression model's held-out residuals, and this model has "
                "none. Leave interval out, or train a regression with folds.",
            )
        return self.intervals.bounds(block, predicted, level)

    def scoring(self, target: Vector, weights: Vector) -> Scoring:
        metric = self.metric or ("log_loss" if self.target.classes else "mse")
        costs = self.costs and Costs(*self.costs)
        return Scoring(target, weights, costs, self.power, metric=metric, **vars(self.readout))

    def evaluate(self, rows: Labelled) -> Evaluation:
        blocks = map(rows.design.read, spans(rows.design.size, self.encoder.layout.size))
        outputs = np.concatenate([self.decision(block).outputs for block in blocks])
        return self.evaluation(self.scoring(rows.target, rows.weights), outputs)

    def evaluation(self, scoring: Scoring, outputs: Matrix) -> Evaluation:
        scored = scoring.scored(outputs)
        return Evaluation(
            rows=len(outputs),
            metrics=nullable(scoring.every_score(scored)),
            confusion_matrix=confusion_matrix(self.target, scored),
        )

    def to_plain(self) -> dict[str, Any]:
        columns = _Columns(self.schema, self.target, self.weights)
        return {
            "format_version": FORMAT_VERSION,
            "type": self.type,
            "params": self.params,
            "columns": msgspec.json.encode(columns).decode(),
            "encoder": self.encoder.to_plain(),
            "values": self.values,
            **{name: getattr(self, name) for name in _OPTIONAL},
            "intervals": self.intervals and self.intervals.to_plain(),
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        if plain["format_version"] > FORMAT_VERSION:
            raise Conflict(
                "newer_format",
                f"This model is stored in format {plain['format_version']}, and this release "
                f"reads up to format {FORMAT_VERSION}. Upgrade Foldwise.",
            )
        stored = msgspec.json.decode(plain["columns"])
        if plain["format_version"] == 1:
            name_kinds(stored["schema"])
        columns = msgspec.convert(stored, _Columns)
        encoder = Encoder.from_plain(columns.schema, plain["encoder"])
        intervals = Intervals.stored_in(plain, columns.target.log)
        fit: list[Any] = [plain["values"], *map(plain.get, _OPTIONAL), intervals]
        return cls(plain["type"], plain["params"], columns.target, columns.weights, encoder, *fit)


def confusion_matrix(target: Target, scored: Scored) -> ConfusionMatrix | None:
    if not target.classes:
        return None
    counts = scored.confusion[0]
    whole = counts.astype(np.int64) if (counts == counts.round()).all() else counts
    return ConfusionMatrix(classes=list(target.classes), counts=whole.tolist())
