"""The tiles of one image at one scale."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely
from shapely.geometry.base import BaseGeometry

from skydew.detection.imagery.window import Window, spans

Spans = list[tuple[int, int]]


def _reaching(pieces: Spans, start: int, end: int, more: int) -> Spans:
    inside = [index for index, (first, last) in enumerate(pieces) if first < end and last > start]
    return pieces[max(0, inside[0] - more) : inside[-1] + 1 + more]


class Tiling(NamedTuple):
    scale: float
    """From the image's pixels to the network's."""
    columns: Spans
    rows: Spans
    overlap: int

    @classmethod
    def of(cls, width: int, height: int, scale: float, side: int, overlap: int = 0) -> "Tiling":
        return cls(scale, spans(width, side, overlap), spans(height, side, overlap), overlap)

    @property
    def is_single(self) -> bool:
        return len(self.columns) == len(self.rows) == 1

    def grid(self) -> list[list[Window]]:
        return [[Window(x0, y0, x1, y1) for x0, x1 in self.columns] for y0, y1 in self.rows]

    def around(self, window: Window, more: int) -> "Tiling":
        """The tiles that touch a window, and so many more on each side."""
        columns = _reaching(self.columns, window.x0, window.x1, more)
        rows = _reaching(self.rows, window.y0, window.y1, more)
        return self._replace(columns=columns, rows=rows)

    def tiles(self, area: BaseGeometry | None = None) -> Iterator[Window]:
        """By rows. With an area, those that an object centred in it could reach."""
        left, right = np.array(self.columns).T
        reach = self.overlap / 2 - 0.5
        shapely.prepare(area)
        for top, bottom in self.rows:
            is_near = area is None or area.intersects(shapely.box(0, top - reach, right[-1], bottom + reach))
            wanted = np.full(len(left), is_near)
            if area is not None and is_near:
                wanted[:] = shapely.intersects(
                    area, shapely.box(left - reach, top - reach, right + reach, bottom + reach)
                )
            yield from (
                Window(x0, top, x1, bottom)
                for x0, x1 in zip(left[wanted].tolist(), right[wanted].tolist(), strict=True)
            )
