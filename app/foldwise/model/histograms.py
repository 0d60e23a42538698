"""Histograms of training values, and how far new values lie from them."""

from typing import NamedTuple

import numpy as np
from scipy import special

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.core.compiler import compiled

# A bin holds about this share of the rows, and at least so many.
_BINS, _FEWEST = 16, 8
# At worst every value fills half a bin, and takes two edges.
_MOST_EDGES = 4 * (_BINS + 1) + 2
_LONE_SHARE = 0.005
# A value that has been through single precision is still that value.
_ROUNDING, _OF_THE_RANGE = 1e-6, 1e-3


class Shift(NamedTuple):
    distance: Vector  # Hellinger's, from 0 for equal shares to 1 for no bin in common
    p_value: Vector  # of so large a difference between two samples of one population


def edges_of(values: Matrix) -> Matrix:
    """Cut each row of shape (columns, values) into bins; the edges are padded with infinity.

    A much repeated value has a bin to itself, as has each of a few distinct ones, and all beyond
    either end.
    """
    edges = _edges(np.sort(values, axis=1))
    return np.ascontiguousarray(edges[:, : np.isfinite(edges).sum(axis=1).max(initial=0)])


@compiled
def count(values: Matrix, edges: Matrix) -> Indices:
    """Return shape (columns, edges + 2): the values up to each edge, beyond all, and the gaps."""
    counts = np.zeros((len(values), edges.shape[1] + 2), np.int32)
    for j in range(len(values)):
        own, before = values[j], 0
        for place in range(edges.shape[1] + 1):
            # A pass for each edge vectorises, and beats a search for each value.
            edge, within = edges[j, place] if place < edges.shape[1] else np.inf, 0
            for i in range(len(own)):
                within += own[i] <= edge
            counts[j, place], before = within - before, within
            if edge == np.inf:
                break
        counts[j, -1] = len(own) - before
    return counts


def shift(old: Indices, new: Indices) -> Shift:
    """Compare counts of shape (..., bins), by the G-test."""
    both = np.array([old, new], np.float64).reshape(2, -1, old.shape[-1])
    distance, statistic, freedom = _compare(both[0], both[1]).reshape(3, *old.shape[:-1])
    return Shift(distance, special.chdtrc(freedom, statistic))


@compiled
def _compare(old: Matrix, new: Matrix) -> Matrix:
    """Return each row's distance, G statistic and degrees of freedom."""
    out = np.zeros((3, len(old)))
    for j in range(len(old)):
        m, n = old[j].sum(), new[j].sum()
        squares = statistic = filled = 0.0
        for place in range(old.shape[1]):
            a, b = old[j, place], new[j, place]
            pooled = (a + b) / (m + n)
            squares += (np.sqrt(a / m) - np.sqrt(b / n)) ** 2
            statistic += a * np.log(a / m / pooled) if a else 0.0
            statistic += b * np.log(b / n / pooled) if b else 0.0
            filled += pooled > 0
        out[0, j], out[1, j] = np.sqrt(squares / 2), max(2 * statistic, 0.0)
        out[2, j] = max(filled - 1, 1.0)
    return out


@compiled
def _edges(ordered: Matrix) -> Matrix:
    """Each row ascends, with its gaps last."""
    edges = np.full((len(ordered), _MOST_EDGES), np.inf)
    for j in range(len(ordered)):
        size = ordered.shape[1]
        while size and not np.isfinite(ordered[j, size - 1]):
            size -= 1
        values, full = ordered[j, :size], max(-(-ordered.shape[1] // _BINS), _FEWEST)
        if size:
            _cut(values, 1 if _is_discrete(values) else full, edges[j])
    return edges


@compiled
def _is_discrete(values: Vector) -> bool:
    """Whether they are a few, nearly all repeated, so that new rows will seldom have another."""
    distinct = lone = 0
    for i in range(len(values)):
        first = i == 0 or values[i] != values[i - 1]
        distinct += first
        lone += first and (i + 1 == len(values) or values[i] != values[i + 1])
    return distinct <= 2 * _BINS and lone <= _LONE_SHARE * len(values)


@compiled
def _cut(values: Vector, full: int, edges: Vector) -> None:
    """Close a bin once it is full, or at a value that fills half of one by itself."""
    most_slack = _OF_THE_RANGE * (values[-1] - values[0]) or np.inf
    used = opened = start = 0
    while start < len(values):
        value, end = values[start], start + 1
        slack = min(_ROUNDING * abs(value), most_slack)
        while end < len(values) and values[end] <= value + slack:
            end += 1
        repeated = 2 * (end - start) >= full
        if repeated or start == 0:
            below = np.nextafter(value - slack, -np.inf)
            if used == 0 or below > edges[used - 1]:
                edges[used] = below
                used += 1
        if repeated or end - opened >= full or end == len(values):
            edges[used], opened = value + slack, end
            used += 1
        start = end
