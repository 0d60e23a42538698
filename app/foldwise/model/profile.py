"""What a model keeps of its training rows: each column's importance, and histograms for drift.

All but the counts of levels come from a sample, so the cost does not grow with the table.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from foldwise.core.arrays import Indices, Matrix, Tensor, Vector
from foldwise.model.drift import training_histograms
from foldwise.model.fitted import Model
from foldwise.model.parts import Explainer, columns_of
from foldwise.model.sensitivity import term_sensitivities
from foldwise.terms.block import Block
from foldwise.terms.design import Design

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 4000, 128, 120_000
# A kernel's prediction of a row costs about what training on it did, so it predicts this share.
_KERNEL_SHARE = 0.05


def with_profile(model: Model, design: Design, weights: Vector, held_out: Tensor | None) -> Model:
    explainer = model.explainer
    width = len(explainer.parts) * len(explainer.intercepts) if explainer else 0
    affordable = _MOST_CELLS // max(width, len(model.schema.columns))
    rows = _sample(design.size, int(np.clip(affordable, _FEWEST_ROWS, _MOST_ROWS)))
    block = design.read(rows)
    with np.errstate(all="ignore"):
        if explainer:
            outputs, profile = _of_parts(model, explainer, block, weights[rows])
        else:
            few = _sample(
                design.size, int(np.clip(_KERNEL_SHARE * design.size, _FEWEST_ROWS, len(rows)))
            )
            outputs, profile = _of_kernel(model, design.read(few), weights[few])
    references = [outputs]
    if held_out is not None:
        scored = held_out[0, _sample(design.size, _MOST_ROWS)]
        references += [own for own in [scored[~np.isnan(scored[:, 0])]] if len(own)]
    histograms = training_histograms(model.schema, block, design.level_counts(), references)
    return replace(model, profile=profile | histograms)


def _sample(size: int, most: int) -> Indices:
    return np.sort(np.random.default_rng(0).choice(size, min(size, most), replace=False))


def _of_parts(
    model: Model, explainer: Explainer, block: Block, weights: Vector
) -> tuple[Matrix, dict[str, Any]]:
    """A column's importance is its mean absolute contribution; an interaction is shared evenly.

    A standard deviation would let a level that one extreme row has outrank the main columns.
    """
    parts, shares = explainer.contributions(block), weights / weights.sum()
    outputs, centres = parts.sum(axis=1).T + explainer.intercepts, parts @ shares
    parts -= centres[..., None]
    spreads = (np.abs(parts) @ shares).mean(axis=0)
    groups = columns_of(explainer.parts, model.schema)
    if block.offset is not None:
        outputs += block.offset[:, None]
        parts = np.hstack([parts, [[block.offset - block.offset @ shares]]])
        groups.append(tuple(own.column for own in model.schema.offsets))
    by_column = _sharing(groups, len(model.schema.columns))
    return outputs, {
        "centres": centres,
        "spreads": spreads,
        "importance": sum(np.abs(by_column @ own) @ shares for own in parts),
    }


def _of_kernel(model: Model, block: Block, weights: Vector) -> tuple[Matrix, dict[str, Any]]:
    outputs, layout = model.decision(block).outputs, model.encoder.layout
    changes = term_sensitivities(model.values, model.encoder.terms(block), outputs)
    groups, owners = layout.owners
    by_column = _sharing([groups[owner] for owner in owners.tolist()], len(model.schema.columns))
    return outputs, {"importance": np.abs(by_column @ changes.T) @ weights}


def _sharing(groups: list[tuple[int, ...]], columns: int) -> sparse.csc_array:
    """Return the matrix that shares a value of each group evenly among the group's columns."""
    sizes = np.array([len(own) for own in groups], np.int64)
    members = np.array([column for own in groups for column in own], np.int64)
    entries = 1 / np.repeat(sizes, sizes), members, np.append(0, np.cumsum(sizes))
    return sparse.csc_array(entries, (columns, len(groups)))
