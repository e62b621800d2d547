"""What a checked audit says: corrected totals, precision and recall."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import shapely
from numpy.typing import NDArray

from skydew.detection.audit.estimate import FEWEST_CELLS, corrected
from skydew.detection.audit.file import SAMPLE, Audit
from skydew.detection.geography.vectors import Layer, Shapes
from skydew.detection.objects.geometry import Floats, Indices
from skydew.detection.outputs.counts import COUNTS
from skydew.detection.outputs.rows import Rows, Table, unused
from skydew.errors import InvalidValueError

# A person's polygon follows the object, and a detection is its box, so they overlap less than two boxes would.
_SAME_OBJECT = 0.3


class _Objects(NamedTuple):
    """Objects in the cells' coordinate system."""

    shapes: Shapes
    centres: Shapes
    labels: NDArray[np.object_]
    cells: Indices
    """The checked cell of the sample that holds each one's centre, or -1."""

    def take(self, which: NDArray[np.bool_] | Indices) -> "_Objects":
        return _Objects._make(column[which] for column in self)


def _located(layer: Layer, cells: Layer) -> _Objects:
    layer = layer.take(shapely.area(layer.shapes) > 0)
    shapes = layer.in_crs(cells.crs)
    centres = shapely.centroid(shapes)
    holders = np.full(len(shapes), -1)
    objects, cell = cells.tree.query(centres, "intersects")
    holders[objects] = cell
    return _Objects(shapes, centres, layer.fields["label"], holders)


def _are_right(detected: _Objects, true: _Objects) -> NDArray[np.bool_]:
    """Match detections to true objects of their class, one to one, the best overlap first."""
    own, other = shapely.STRtree(true.shapes).query(detected.shapes, "intersects")
    first, second = shapely.envelope(detected.shapes[own]), shapely.envelope(true.shapes[other])
    overlaps = shapely.area(shapely.intersection(first, second)) / shapely.area(shapely.union(first, second))
    is_right, is_taken = np.zeros(len(detected.shapes), np.bool_), np.zeros(len(true.shapes), np.bool_)
    for pair in np.argsort(-overlaps)[: np.count_nonzero(overlaps >= _SAME_OBJECT)]:
        if not is_right[own[pair]] and not is_taken[other[pair]]:
            is_right[own[pair]] = is_taken[other[pair]] = True
    return is_right


class Report:
    """Only the cells that were drawn at random, and have been checked, are used."""

    def __init__(self, audit: Audit) -> None:
        is_sample = audit.cells.fields["chosen_as"] == SAMPLE
        used = is_sample & audit.is_checked
        self.checked = int(used.sum())
        self.drawn = int(audit.cells.metadata.get("drawn", is_sample.sum()))
        if not self.checked:
            raise InvalidValueError("only cells that were chosen as unsure are checked, and those estimate nothing")
        self._cells = audit.cells.take(used)
        self._chances: Floats = self._cells.fields["chance"] * self.checked / self.drawn
        self._detected = _located(audit.detected, self._cells)
        self._true = _located(audit.objects, self._cells)
        self.classes = audit.classes
        self.warnings = list(self._warnings(used[is_sample]))

    def _warnings(self, is_checked: NDArray[np.bool_]) -> Iterator[str]:
        if len(is_checked) < self.drawn or not is_checked[: self.checked].all():
            yield "cells were skipped or deleted; if they were the hard ones, the totals are biased"
        if others := sorted(set(self._true.labels) - set(self.classes)):
            yield f"objects labelled {', '.join(others)} are not counted; the classes are {', '.join(self.classes)}"

    def _by_cell(self, objects: _Objects) -> Floats:
        return np.bincount(objects.cells[objects.cells >= 0], minlength=self.checked).astype(float)

    def _estimate(self, detected: _Objects, true: _Objects) -> dict[str, Any]:
        """Without a total where too few checked cells show any of the objects."""
        found, seen = self._by_cell(detected), self._by_cell(true)
        showing = int(np.count_nonzero(found + seen))
        row: dict[str, Any] = {
            "detected": len(detected.shapes),
            "cells": showing,
            "total": None,
            "low": None,
            "high": None,
        }
        if showing >= FEWEST_CELLS or (self._chances == 1).all():
            total, low, high = corrected(len(detected.shapes), found, seen, self._chances)
            row |= {"total": round(total), "low": int(np.floor(low + 1e-9)), "high": int(np.ceil(high - 1e-9))}
        return row

    def _accuracy(self, detected: _Objects, true: _Objects) -> dict[str, float | None]:
        checked = detected.take(detected.cells >= 0)
        right = checked.take(_are_right(checked, true))

        def share_of(objects: _Objects) -> float | None:
            whole = (self._by_cell(objects) / self._chances).sum()
            return round(min(1.0, float((self._by_cell(right) / self._chances).sum() / whole)), 3) if whole else None

        return {"precision": share_of(checked), "recall": share_of(true)}

    def _of_class(self, name: str) -> tuple[_Objects, _Objects]:
        return self._detected.take(self._detected.labels == name), self._true.take(self._true.labels == name)

    def totals(self) -> dict[str, dict[str, Any]]:
        """By class."""
        return {name: self._estimate(*(both := self._of_class(name))) | self._accuracy(*both) for name in self.classes}

    def by_polygon(self, polygons: Layer) -> list[dict[str, dict[str, Any]]]:
        """For each polygon, by class. An object counts in each polygon that holds its centre."""
        shapes = polygons.in_crs(self._cells.crs)
        rows: list[dict[str, dict[str, Any]]] = [{} for _ in shapes]
        for name in self.classes:
            both = self._of_class(name)
            trees = [shapely.STRtree(objects.centres) for objects in both]
            for row, shape in zip(rows, shapes, strict=True):
                inside = (
                    objects.take(tree.query(shape, "intersects")) for objects, tree in zip(both, trees, strict=True)
                )
                row[name] = self._estimate(*inside)
                # An audit knows nothing of ground that was not searched, so a bare 0 could mislead.
                if not row[name]["detected"] and not row[name]["cells"]:
                    row[name] |= dict.fromkeys(("total", "low", "high"))
        return rows

    def table(self, polygons: Layer) -> Table:
        """The polygons, with each class's corrected total and its interval."""
        rows, columns = self.by_polygon(polygons), dict(polygons.attributes)
        for name in self.classes:
            for key in ("detected", "total", "low", "high", "cells"):
                values = [row[name][key] for row in rows]
                column = np.ma.masked_array(
                    [value or 0 for value in values], [value is None for value in values], np.int64
                )
                columns[unused(f"{name}_{key}", columns)] = column
        return Table(COUNTS, polygons.crs, "MultiPolygon", Rows(polygons.shapes, columns))
