"""Why a row gets its score: what each column or pair adds to a baseline."""

from functools import cached_property
from typing import Literal

import numpy as np
from scipy import sparse

from foldwise.core.arrays import Matrix, Tensor, Vector
from foldwise.errors import InvalidInput
from foldwise.model.fitted import Model
from foldwise.model.leading_terms import terms_of_rows
from foldwise.model.parts import columns_of
from foldwise.terms.block import Block

BASELINE, KERNEL = "(baseline)", "(kernel)"
ScoreScale = Literal["prediction", "log", "log_odds", "decision"]


class Explanation:
    """A model's parts on the scale that users read, each measured from its mean in training.

    That is the prediction, its logarithm, or the log-odds of the positive class. With more than
    two classes it is each class's logit. A model of format 1 knows no means, and takes them as 0.
    """

    def __init__(self, model: Model) -> None:
        if model.explainer is None:
            raise InvalidInput(
                "not_explainable",
                f"The score of this {model.type} model is no sum over its columns, so it has no "
                "contributions or effects. Read its importance, or train an additive model.",
            )
        self.model, self.explainer, readout = model, model.explainer, model.readout
        intercepts, sign = self.explainer.intercepts, -1 if readout.positive == 0 else 1
        shape = len(intercepts), len(self.explainer.parts)
        self._centres = model.profile["centres"] if model.profile else np.zeros(shape)
        self._slope = sign * (1 if readout.calibration is None else readout.calibration[0])
        self.baseline = sign * readout.to_logits(intercepts + self._centres.sum(axis=1))

    @property
    def scale(self) -> ScoreScale:
        readout = self.model.readout
        if readout.classes:
            return "log_odds" if readout.has_probabilities else "decision"
        return "log" if readout.log_target else "prediction"

    @property
    def strengths(self) -> Vector:
        """Each part's mean absolute value over the training rows; NaN if that was not kept."""
        if not self.model.profile:
            return np.full(len(self.explainer.parts), np.nan)
        return np.asarray(abs(self._slope) * self.model.profile["spreads"])

    @property
    def names(self) -> list[str]:
        """The baseline, then each column and each interaction of columns."""
        return self._grouping[0]

    def by_part(self, block: Block) -> Tensor:
        """Return shape (width, parts, rows)."""
        centred = self.explainer.contributions(block) - self._centres[..., None]
        return np.asarray(self._slope * centred + 0.0)

    def by_name(self, block: Block) -> Tensor:
        """Return shape (rows, names, width)."""
        named = np.array([self._grouping[1] @ own for own in self.by_part(block)])
        named[:, 0] += self.baseline[:, None]
        if block.offset is not None:
            named[:, self.names.index(self._offset_name)] += self._slope * block.offset
        return np.ascontiguousarray(named.T)

    def by_term(self, block: Block, outputs: Matrix) -> Tensor:
        """Return each row's leading words; past two classes, for the class that is predicted."""
        return terms_of_rows(self.model, block, outputs.argmax(axis=1), self._slope)

    @property
    def _offset_name(self) -> str:
        return "+".join(offset.name for offset in self.model.schema.offsets)

    @cached_property
    def _grouping(self) -> tuple[list[str], sparse.csr_array]:
        """The names, and the matrix that adds each part to its own."""
        schema, parts = self.model.schema, self.explainer.parts
        features = [column.name for column in schema.columns]
        used = sorted({source.column for source in schema.sources})
        first = [
            BASELINE,
            *(features[j] for j in used),
            *[self._offset_name] * bool(schema.offsets),
        ]
        places = {name: place for place, name in enumerate(dict.fromkeys(first))}
        names = ("*".join(features[j] for j in own) or KERNEL for own in columns_of(parts, schema))
        rows = [places.setdefault(name, len(places)) for name in names]
        entries = np.ones(len(parts)), (rows, np.arange(len(parts)))
        return list(places), sparse.csr_array(entries, (len(places), len(parts)))
