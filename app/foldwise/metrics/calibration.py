"""Probabilities by the method of Platt: logits = slope · outputs + offsets."""

import numpy as np
from scipy import optimize

from foldwise.core.arrays import Matrix, Vector
from foldwise.metrics.readout import probabilities
from foldwise.metrics.scored import Truth

# The slope stays positive, so that a higher score never gives a lower probability.
_FLATTEST = 1e-6


def calibrate(outputs: Matrix, rows: Truth) -> Vector:
    """Return [slope, offsets...], fitted to held-out outputs of shape (rows, width)."""
    usable = np.isfinite(outputs)
    spread = float(outputs[usable].std()) or 1.0
    scaled = np.where(usable, outputs, outputs[usable].min()).astype(np.float64) / spread
    wanted, shares = _smoothed(rows), rows.weights / rows.weights.sum()

    def objective(parameters: Vector) -> tuple[float, Vector]:
        given = probabilities(parameters[0] * scaled + parameters[1:])
        loss = -shares @ (wanted * np.log(np.maximum(given, 1e-300))).sum(axis=1)
        gradient = (given - wanted)[:, -scaled.shape[1] :] * shares[:, None]
        return float(loss), np.append((gradient * scaled).sum(), gradient.sum(axis=0))

    start = np.append(1.0, np.zeros(scaled.shape[1]))
    bounds = [(_FLATTEST, None)] + [(None, None)] * scaled.shape[1]
    found: Vector = optimize.minimize(objective, start, jac=True, bounds=bounds, tol=1e-10).x
    found[0] /= spread
    return found


def _smoothed(rows: Truth) -> Matrix:
    """Doubt each class's labels by one row's worth, so that a perfect split has a finite fit."""
    doubt = 1 / (np.bincount(rows.actual)[rows.actual] + 2)
    wanted = np.repeat(doubt[:, None] / (rows.classes - 1), rows.classes, axis=1)
    wanted[np.arange(len(doubt)), rows.actual] = 1 - doubt
    return wanted
