"""A chart as a list of SVG paths, which `templates/chart.html` frames and labels."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from contourpy import contour_generator
from numpy.typing import ArrayLike

from foldwise.core.arrays import Matrix, Tensor
from foldwise.reports.axes import Axis

# Browsers draw wrongly what lies very far outside the frame; this is in frames.
_FARTHEST = 100


class Mark(NamedTuple):
    style: str  # classes of the style sheet: a shape, then a colour
    path: str
    hint: str = ""  # shown under the pointer
    opacity: float | None = None


@dataclass
class Chart:
    title: str
    caption: str
    x: Axis
    y: Axis
    marks: list[Mark] = field(default_factory=list)
    texts: list[tuple[str, str]] = field(default_factory=list)  # points, and what they say
    legend: list[tuple[str, str]] = field(default_factory=list)  # names and their styles
    # The frame, in units that are about a pixel on a phone.
    width: int = 300
    height: int = 200

    def line(self, x: ArrayLike, y: ArrayLike, style: str, name: str = "") -> None:
        """Join the points, leaving a gap where one is missing."""
        self._add(f"line {style}", self._strokes(x, y), name)

    def dots(self, x: ArrayLike, y: ArrayLike, style: str, name: str = "") -> None:
        self._add(style, "".join(f"M{point}h0" for point in self._points(x, y) if point), name)

    def series(self, x: ArrayLike, y: ArrayLike, style: str, name: str) -> None:
        """Draw a line and, where they are few, its points."""
        self.line(x, y, style, name)
        if np.size(x) <= 15:
            self.dots(x, y, f"dot {style}")

    def region(self, x: ArrayLike, y: ArrayLike, surface: Matrix, style: str) -> None:
        """Fill where a surface of shape (y, x) is positive."""
        filled = contour_generator(x, y, surface, fill_type="OuterOffset").filled(0, np.inf)
        pieces: Any = zip(*filled, strict=True)
        rings = [ring for corners, ends in pieces for ring in np.split(corners, ends[1:-1])]
        self._outlines(rings, style, "")

    def contour(
        self, x: ArrayLike, y: ArrayLike, surfaces: Tensor, style: str, name: str = ""
    ) -> None:
        """Draw where each of these surfaces is zero."""
        each = (contour_generator(x, y, own, line_type="Separate").lines(0) for own in surfaces)
        self._outlines([np.asarray(line) for lines in each for line in lines], style, name)

    def rug(self, x: ArrayLike) -> None:
        """Mark these places along the bottom."""
        places = self.width * np.clip(self.x.place(x)[np.isfinite(x)], 0, 1)
        strokes = (f"M{place} {self.height}v-5" for place in np.unique(places.round(1)).tolist())
        self._add("thin ink", "".join(strokes), "")

    def band(
        self, x: ArrayLike, low: ArrayLike, high: ArrayLike, style: str, name: str = ""
    ) -> None:
        corners = np.array([x, low, high], np.float64)
        x, low, high = corners[:, np.isfinite(corners).all(axis=0)]
        outline = self._strokes(np.append(x, x[::-1]), np.append(low, high[::-1]))
        self._add(f"area {style}", outline, name)

    def level(self, y: float | None, style: str, name: str) -> None:
        if y is not None and 0 <= self.y.place(y) <= 1:
            self.line([self.x.start, self.x.end], [y, y], style, name)

    def upright(self, x: float, style: str, name: str) -> None:
        self.line([x, x], [self.y.start, self.y.end], style, name)

    def cell(self, x: int, y: int, style: str, hint: str, opacity: float | None = None) -> None:
        """Fill one slot of two listed axes."""
        outline = self._strokes(x + np.array([-1, 1, 1, -1]) / 2, y + np.array([-1, -1, 1, 1]) / 2)
        self.marks.append(Mark(style, outline + "z", hint, opacity))

    def write(self, x: float, y: float, text: str) -> None:
        self.texts.append((self._points([x], [y])[0], text))

    def _outlines(self, lines: list[Matrix], style: str, name: str) -> None:
        """Draw lines of shape (points, 2) as one mark, so that one inside another is a hole."""
        self._add(style, "".join(self._strokes(*line.T) for line in lines), name)

    def _add(self, style: str, path: str, name: str) -> None:
        if path:
            self.marks.append(Mark(style, path, name))
            self.legend += [(name, style)] if name else []

    def _strokes(self, x: ArrayLike, y: ArrayLike) -> str:
        points = self._points(x, y)
        pairs = zip(["", *points], points, strict=False)
        return "".join(("L" if last else "M") + point for last, point in pairs if point)

    def _points(self, x: ArrayLike, y: ArrayLike) -> list[str]:
        """Return each point's coordinates, or nothing for one that is missing."""
        shares = np.clip([self.x.place(x), 1 - self.y.place(y)], -_FARTHEST, _FARTHEST)
        points = shares.T * [self.width, self.height]
        return ["" if np.isnan(a + b) else f"{a:.1f} {b:.1f}" for a, b in points.tolist()]
