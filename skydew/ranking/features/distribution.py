"""How a ranker's inputs were distributed in training, and the bin that a live search falls in for each."""

import math
import random
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from skydew.bundle import MISSING_BIN, UNKNOWN_BIN, VALUE_BINS, Histogram
from skydew.ranking.candidates.shortlist import Shortlist
from skydew.ranking.features.extras import folded
from skydew.ranking.features.spec import FeatureSpec, Matrix

_MOST_WATCHED = 64
_QUANTILES, _RARE_QUANTILES = (0.02, 0.2, 0.4, 0.6, 0.8, 0.98), (0.02, 0.5, 0.98)
_COMMON_VALUES = 5
# For each, the column of its value and that of its presence. Dates and prices move with the season, so are left out.
_FLIGHT = {
    "destination": ("place#", None),
    "carrier": ("carrier#", "carrier.known"),
    "query.searched_on": (None, "lead.known"),
    "outbound.departure": ("outbound.hour", "outbound.hour_known"),
    "outbound.duration_minutes": (None, "outbound.duration_known"),
    "outbound.stops": (None, "outbound.stops_known"),
    "user.typical_price": ("user.over_typical_price", "user.has_typical_price"),
}


def _just_below(value: float) -> float:
    return value - 1e-6 * (1 + abs(value))


def _quantile_edges(values: Matrix, quantiles: Sequence[float]) -> set[float]:
    """Put bin edges at quantiles. A value below all usual ones gets its own bin, even if many share the lowest."""
    lowest, *others = map(float, np.quantile(values, quantiles, method="nearest"))
    return {_just_below(lowest), *others}


class _Feature(NamedTuple):
    """A watched input, with the matrix's columns for its value and for its presence."""

    name: str
    value: int | None
    known: int | None
    is_category: bool

    def bin(self, row: Sequence[float], edges: list[float]) -> int:
        """Find the bin of one row.

        A number's edges are the upper ends of its bins, and a category's are its commonest values.
        """
        if self.known is not None and not row[self.known]:
            return MISSING_BIN
        value = 0 if self.value is None else row[self.value]
        if math.isnan(value):
            return MISSING_BIN
        if not self.is_category:
            return VALUE_BINS + bisect_left(edges, value)
        if not value:
            return UNKNOWN_BIN
        return VALUE_BINS + (edges.index(value) if value in edges else len(edges))

    def edges(self, rows: Matrix) -> list[float]:
        """Choose the bins from training rows."""
        rows = rows if self.known is None else rows[rows[:, self.known] > 0]
        if self.value is None or not len(rows) or self.name in ("destination", "carrier"):
            return []
        values = rows[:, self.value]
        if self.is_category:
            distinct, counts = np.unique(values[values > 0], return_counts=True)
            return list(distinct[np.argsort(-counts, kind="stable")[:_COMMON_VALUES]].tolist())
        middle = float(np.quantile(values, 0.5, method="nearest"))
        rare = values[values != middle]
        if 0 < len(rare) < len(values) / 2:
            # As with a fee that is mostly 0, the quantiles would all be that one value.
            return sorted({_just_below(middle), middle, *_quantile_edges(rare, _RARE_QUANTILES)})
        return sorted(_quantile_edges(values, _QUANTILES))


class Watched:
    """The inputs that are watched for drift: a few of the flight's, and the first of the extras."""

    def __init__(self, spec: FeatureSpec, trained: dict[str, Histogram] | None = None) -> None:
        index = {name: number for number, name in enumerate(spec.columns)}
        sources: dict[str, tuple[str | None, str | None]] = dict(_FLIGHT) if spec.flights else {}
        for name in spec.extras:
            columns = (f"extra.{name}", f"negated.{name}", f"raw.{name}", f"element0.{name}", f"extra.{name}#")
            sources[name.replace(".", ".features.", 1)] = (
                next((each for each in columns if each in index), None),
                f"known.{name}",
            )
        self._features = [
            _Feature(name, index.get(value or ""), index.get(known or ""), (value or "").endswith("#"))
            for name, (value, known) in list(sources.items())[:_MOST_WATCHED]
        ]
        self.trained = {each.name: (trained or {}).get(each.name) for each in self._features}
        """Each input's histogram in training, or None if the bundle keeps none."""
        self._edges = [each.edges if each else [] for each in self.trained.values()]

    def histograms(self, rows: Matrix) -> dict[str, Histogram]:
        """Make each input's histogram from rows of training searches."""
        found = {}
        listed = rows.tolist()
        for feature in self._features:
            edges = feature.edges(rows)
            counts = np.bincount([feature.bin(row, edges) for row in listed], minlength=VALUE_BINS + len(edges) + 1)
            found[feature.name] = Histogram(edges=edges, shares=(counts / len(rows)).round(4).tolist())
        return found

    def bins(self, shortlist: Shortlist, matrix: Matrix) -> list[int]:
        """Find each input's bin for one random offer. The offers of a search are too alike to count as many."""
        row = random.randrange(len(matrix))
        values = matrix[row].tolist()
        bins = []
        for feature, edges in zip(self._features, self._edges, strict=True):
            found = feature.bin(values, edges)
            if found == UNKNOWN_BIN and ".features." in feature.name:
                scope, _, key = feature.name.partition(".features.")
                # The matrix has 0 for an unknown category and for a missing one. Only the request tells them apart.
                features = shortlist.table.features(row) if scope == "candidate" else getattr(shortlist, scope).features
                if folded(features).get(key) is None:
                    found = MISSING_BIN
            bins.append(found)
        return bins
