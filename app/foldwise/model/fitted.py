"""A trained model: how it predicts, and the plain form in which it is stored."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import msgspec
import numpy as np

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.options import Params
from foldwise.engines.base import Decision
from foldwise.errors import Conflict, InvalidInput
from foldwise.families import FAMILIES
from foldwise.metrics.definitions import decide, probabilities
from foldwise.metrics.scoring import Scoring, from_log
from foldwise.model.answers import Evaluation, nullable
from foldwise.model.target import Target
from foldwise.tables.columns import Column
from foldwise.terms.design import Block, Design, spans
from foldwise.terms.encoder import Encoder
from foldwise.terms.schema import Schema

FORMAT_VERSION = 1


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
    residuals: Vector | None = None  # held out, of the fitted target: sorted, perhaps thinned

    @property
    def schema(self) -> Schema:
        return self.encoder.layout.schema

    @cached_property
    def decision(self) -> Callable[[Block], Decision]:
        return FAMILIES[self.type].predictor(self.encoder, self.values)

    def predict(self, block: Block) -> Prediction:
        outputs, distances = self.decision(block)
        if not self.target.classes:
            return Prediction(from_log(outputs[:, 0]) if self.target.log else outputs[:, 0])
        logits = self.logits(outputs)
        chances = None if logits is None else probabilities(logits)
        return Prediction(decide(outputs), chances, distances)

    def logits(self, outputs: Matrix) -> Matrix | None:
        if self.calibration is not None:
            return np.asarray(self.calibration[0] * outputs + self.calibration[1:])
        return outputs if FAMILIES[self.type].logits else None

    def interval(self, predicted: Vector, level: float) -> tuple[Vector, Vector]:
        """Return bounds that hold this share of new rows, if they are like the training rows."""
        if self.residuals is None:
            raise InvalidInput(
                "no_interval",
                "Intervals come from a regression model's held-out residuals, and this model has "
                "none. Leave interval out, or train a regression with folds.",
            )
        # The k-th of n residuals has k / (n + 1) of new ones below it.
        shares = np.arange(1, len(self.residuals) + 1) / (len(self.residuals) + 1)
        if (1 - level) / 2 < shares[0] * (1 - 1e-9):
            raise InvalidInput(
                "no_interval",
                f"interval is {level:g}, but this model's held-out residuals support at most "
                f"{np.floor((1 - 2 * shares[0]) * 1e4) / 1e4:g}. Lower it.",
            )
        low, high = np.interp([(1 - level) / 2, (1 + level) / 2], shares, self.residuals)
        if self.target.log:
            return predicted * np.exp(low), predicted * np.exp(high)
        return predicted + low, predicted + high

    def scoring(self, target: Vector, weights: Vector, metric: str = "") -> Scoring:
        own, logits = self.target, FAMILIES[self.type].logits
        return Scoring(metric, target, weights, own.log, len(own.classes), own.positive, logits)

    def evaluate(self, rows: Labelled) -> Evaluation:
        blocks = map(rows.design.read, spans(rows.design.size, self.encoder.layout.size))
        outputs = np.concatenate([self.decision(block).outputs for block in blocks])
        scoring = self.scoring(rows.target, rows.weights)
        metrics = nullable(scoring.every_metric(outputs, self.logits(outputs)))
        return Evaluation(
            rows=len(outputs), metrics=metrics, confusion_matrix=self.confusion(scoring, outputs)
        )

    def confusion(self, scoring: Scoring, outputs: Matrix) -> Any:
        if not self.target.classes:
            return None
        counts = scoring.classified().confusion(outputs[None])[0]
        whole = counts.astype(np.int64) if (counts == counts.round()).all() else counts
        return {"classes": list(self.target.classes), "counts": whole.tolist()}

    def to_plain(self) -> dict[str, Any]:
        columns = _Columns(self.schema, self.target, self.weights)
        return {
            "format_version": FORMAT_VERSION,
            "type": self.type,
            "params": self.params,
            "columns": msgspec.json.encode(columns).decode(),
            "encoder": self.encoder.to_plain(),
            "values": self.values,
            "calibration": self.calibration,
            "residuals": self.residuals,
        }

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        if plain["format_version"] > FORMAT_VERSION:
            raise Conflict(
                "newer_format",
                f"This model is stored in format {plain['format_version']}, and this release "
                f"reads up to format {FORMAT_VERSION}. Upgrade Foldwise.",
            )
        columns = msgspec.json.decode(plain["columns"], type=_Columns)
        encoder = Encoder.from_plain(columns.schema, plain["encoder"])
        fit = plain["values"], plain["calibration"], plain["residuals"]
        return cls(plain["type"], plain["params"], columns.target, columns.weights, encoder, *fit)
