"""Fit an additive model from start to end: curves, then pairs, then the kernel part."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from foldwise.core.arrays import Indices
from foldwise.core.threads import ThreadPool
from foldwise.losses.base import Loss
from foldwise.solvers.additive.backfit import Backfit, Rows
from foldwise.solvers.additive.kernel_part import fit_kernel_part
from foldwise.solvers.additive.lookup import Lookup, Table
from foldwise.solvers.additive.model import AdditiveFit
from foldwise.solvers.additive.nodes import Nodes
from foldwise.solvers.additive.pairs import add_best_pairs, add_named_pairs

# One sweep of the curves for each. More sweeps than these gained nothing on real tables.
DAMPINGS = (0.2, 0.35, 0.6, 1, 1, 1, 1)
PAIR_SWEEPS = 5
PAIR_ROUNDS, PAIRS_A_ROUND = 2, 20


@dataclass(frozen=True)
class Structure:
    pairs: int | Sequence[tuple[int, int]] | None = None  # None: those that the rows support
    kernel: bool = False
    # 1 or -1 for some columns, which then join no surface and no kernel part.
    monotone: Mapping[int, int] = field(default_factory=dict)

    @property
    def named_columns(self) -> list[int]:
        pairs = self.pairs if isinstance(self.pairs, Sequence) else ()
        return [*self.monotone, *(column for pair in pairs for column in pair)]

    def among(self, columns: Indices) -> Self:
        """Renumber the columns for a table that has only these, the named ones among them."""
        places = {column: place for place, column in enumerate(columns.tolist())}
        pairs = self.pairs
        if isinstance(pairs, Sequence):
            pairs = [(places[first], places[second]) for first, second in pairs]
        monotone = {places[column]: way for column, way in self.monotone.items()}
        return replace(self, pairs=pairs, monotone=monotone)


def fit_additive(
    rows: Rows, nodes: Nodes, loss: Loss, structure: Structure, pool: ThreadPool
) -> AdditiveFit:
    rows, centre, unit = _standardised(rows, loss)
    fit = Backfit(rows, nodes, loss, structure.monotone)
    for damping in DAMPINGS:
        fit.sweep(damping)
    for round_ in range(PAIR_ROUNDS):
        if not _add_pairs(fit, structure, round_):
            break
        for _ in range(PAIR_SWEEPS):
            fit.sweep()
    model = _finished(fit, structure, centre, unit)
    if structure.kernel and (part := fit_kernel_part(fit, set(structure.monotone), pool)):
        return replace(model, kernel=part.in_units(centre, unit))
    return model


def _standardised(rows: Rows, loss: Loss) -> tuple[Rows, float, float]:
    """Give the weights a mean of 1 and, with no link to set the scale, the target a spread of 1."""
    rows = rows._replace(weights=rows.weights / rows.weights.mean())
    if loss.link != "identity":
        return rows, 0.0, 1.0
    target = rows.target if rows.offset is None else rows.target - rows.offset
    centre = float(np.average(target, weights=rows.weights))
    unit = float(np.sqrt(np.average((target - centre) ** 2, weights=rows.weights))) or 1.0
    return rows._replace(target=(target - centre) / unit, offset=None), centre, unit


def _add_pairs(fit: Backfit, structure: Structure, round_: int) -> bool:
    pairs, barred, added = structure.pairs, set(structure.monotone), 0
    for place, output in enumerate(fit.outputs):
        if pairs is None:
            added += add_best_pairs(fit, place, PAIRS_A_ROUND, barred)
        elif isinstance(pairs, int):
            lacking = pairs - (len(output.smooths) - len(fit.masses))
            if share := -(-lacking // (PAIR_ROUNDS - round_)):
                added += add_best_pairs(fit, place, share, barred, selective=False)
        else:
            add_named_pairs(fit, place, () if round_ else pairs)
            added += len(pairs)
    return added > 0


def _finished(fit: Backfit, structure: Structure, centre: float, unit: float) -> AdditiveFit:
    """Tabulate the smooths in the target's units, with their means moved to the intercepts."""
    positions, _, weights, _ = fit.rows
    intercepts = centre + unit * np.array([output.intercept for output in fit.outputs])
    tables, outputs, freedom = [], [], []
    for place, output in enumerate(fit.outputs):
        for smooth in output.smooths:
            values = unit * smooth.table(smooth.coefficients)
            if smooth.monotone:  # to the last bit
                sign = structure.monotone[smooth.first]
                values[:-1] = sign * np.maximum.accumulate(sign * values[:-1])
            mean = np.vdot(smooth.sums(positions, weights), values) / len(weights)
            intercepts[place] += mean
            tables.append(Table(smooth.first, smooth.second, values - mean))
            outputs.append(place)
            freedom.append(smooth.freedom.sum())
    places = np.array(outputs, np.int64)
    return AdditiveFit(fit.nodes, intercepts, Lookup.of(tables), places, np.array(freedom))
