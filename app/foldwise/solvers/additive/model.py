"""A fitted additive model: intercepts, a table for each curve and surface, and a kernel part."""

from dataclasses import dataclass, replace
from typing import Any, Self

from foldwise.core.arrays import Indices, Matrix, Vector
from foldwise.solvers.additive.cells import Cells
from foldwise.solvers.additive.kernel_part import Coordinates, KernelPart
from foldwise.solvers.additive.lookup import Lookup
from foldwise.solvers.additive.nodes import Nodes


@dataclass(frozen=True, eq=False)
class AdditiveFit:
    nodes: Nodes
    intercepts: Vector  # (outputs,)
    smooths: Lookup  # each has a mean of 0 over the training rows
    outputs: Indices  # the output that each smooth belongs to
    freedom: Vector  # each smooth's effective degrees of freedom
    kernel: KernelPart | None = None

    def scores(self, numbers: Matrix, codes: Indices) -> Matrix:
        """Return shape (outputs, rows), with no offset."""
        positions = self.nodes.locate(numbers, codes)
        scores = self.smooth_scores(positions)
        return scores + self.kernel.predict(positions, scores) if self.kernel else scores

    def smooth_scores(self, positions: Matrix) -> Matrix:
        scores = self.intercepts[:, None].repeat(positions.shape[1], axis=1)
        self.smooths.add(positions, self.outputs, scores)
        return scores

    def widened(self, nodes: Nodes, columns: Indices) -> Self:
        """Return a model that was fitted to these columns, as one of the whole table."""
        kernel = None
        if self.kernel:
            (tables, of_scores), cells = self.kernel
            kernel = KernelPart(Coordinates(tables.renumbered(columns), of_scores), cells)
        return replace(self, nodes=nodes, smooths=self.smooths.renumbered(columns), kernel=kernel)

    def to_plain(self) -> dict[str, Any]:
        plain: dict[str, Any] = {
            "nodes": self.nodes._asdict(),
            "intercepts": self.intercepts,
            "smooths": self.smooths._asdict(),
            "outputs": self.outputs,
            "freedom": self.freedom,
            "kernel": None,
        }
        if self.kernel:
            (tables, of_scores), cells = self.kernel
            parts = {"tables": tables._asdict(), "of_scores": of_scores, "cells": cells._asdict()}
            plain["kernel"] = parts
        return plain

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> Self:
        kernel = None
        if parts := plain["kernel"]:
            coordinates = Coordinates(Lookup(**parts["tables"]), parts["of_scores"])
            kernel = KernelPart(coordinates, Cells(**parts["cells"]))
        nodes, smooths = Nodes(**plain["nodes"]), Lookup(**plain["smooths"])
        return cls(nodes, plain["intercepts"], smooths, plain["outputs"], plain["freedom"], kernel)
