"""What an offer loses for the values that it leaves out, where other offers of its list state them.

A model reads a missing cost as none, which is the best there is. So such an offer is scored again, as if each missing
value were a bad one, and keeps the lower score. That needs only the graph, and so holds for any bundle. Training sees
the gaps as they are.
"""

from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skydew.bundle import MISSING_BIN, Histogram
from skydew.ranking.candidates.calendar import DAY
from skydew.ranking.candidates.offers import Legs, Offers
from skydew.ranking.candidates.shortlist import Shortlist
from skydew.ranking.columns import Column, Indices
from skydew.ranking.features.extras import given_extras
from skydew.ranking.features.flights import hour_columns, routes_of
from skydew.ranking.features.spec import FeatureSpec, Matrix, extra_behind

Mask = NDArray[np.bool_]

# Each gap costs this much more, so that a stated value wins even where it is the worst.
_MARGIN = 0.05
# No nonstop flight is slower than this, with the time on the ground.
_TAXI_MINUTES, _KM_A_MINUTE = 60, 10
_STOPS_OF_A_SLOW_LEG = 3
_MOST_DONORS = 16
_MOST_CARRIERS = 256
_TRIED_ROWS = 256
# A feature that most offers lacked in training, such as a discount, says something by its absence.
_USUALLY_MISSING = 0.5
_STAY_COLUMNS = (
    *("trip.stay_known", "trip.days", "trip.same_day", "trip.next_day", "trip.saturday_night"),
    *("trip.stay_against_list", "inbound.thursday_or_friday", "inbound.saturday", "inbound.sunday"),
)
_ASSUMED = ("outbound.duration", "inbound.duration", "outbound.stops", "inbound.stops")
# The constraints that an offer meets by default when it lacks each field.
_LIMITS = {
    "outbound.duration": ("max_duration_minutes",),
    "inbound.duration": ("max_duration_minutes",),
    "outbound.stops": ("max_stops",),
    "inbound.stops": ("max_stops",),
    "outbound.hour": ("depart_hours",),
    "inbound.hour": ("return_hours",),
    "outbound.carrier": ("exclude_carriers",),
    "inbound.carrier": ("exclude_carriers",),
    "inbound.date": ("min_nights", "max_nights", "return_weekdays"),
}


class _Gap(NamedTuple):
    """A field that some offers of a group state, and others lack."""

    field: str
    stating: Indices
    lacking: Indices


class _Trial(NamedTuple):
    """The values to try in the rows that lack a field, as [values, columns]."""

    rows: Indices
    columns: list[int]
    values: NDArray[Any]


def _worst_alike(values: Column, keys: NDArray[Any]) -> Column:
    """Give each row the highest value among those with its key, or 0 if none of them has one."""
    distinct, groups = np.unique(keys, return_inverse=True)
    highest = np.zeros(len(distinct))
    np.fmax.at(highest, groups, values)
    return highest[groups]


def _assumed(legs: Legs, offers: Offers, groups: Indices) -> tuple[Column, Column]:
    """Give the minutes and the stops that a leg is taken to have, where it does not say.

    Both are worse than those of any like offer, since the worst offer is the one that gains by leaving them out.
    """
    routes, _, (log_km, *_) = routes_of(offers)
    slow_nonstop = _TAXI_MINUTES + np.exp(log_km) / _KM_A_MINUTE
    is_nonstop = (legs.stops == 0) & (log_km > 0)
    slowest = _worst_alike(legs.minutes, 4 * routes + 2 * groups + is_nonstop)
    minutes = np.fmax(slowest, slow_nonstop) + np.where(is_nonstop, 0, DAY)
    # With both times, only a time zone is unknown, as at a railway station.
    on_the_clocks = legs.arrival.local - legs.departure.local
    is_timed = legs.departure.timed & legs.arrival.timed & (on_the_clocks > 0)
    minutes = np.where(is_timed, on_the_clocks + 60, minutes)
    is_quick = legs.minutes <= slow_nonstop
    stops = np.maximum(_worst_alike(legs.stops, 2 * groups + is_quick) + 1, np.where(is_quick, 1, _STOPS_OF_A_SLOW_LEG))
    return minutes, stops


def _with_assumed_legs(shortlist: Shortlist, offers: Offers, gaps: list[_Gap]) -> Shortlist:
    """Copy a shortlist, with bad values for the durations and the stops that its offers lack."""
    assumed = copy(shortlist)
    assumed.offers = filled = copy(offers)
    filled.durations, filled.stops = offers.durations.copy(), offers.stops.copy()
    groups = np.zeros(len(shortlist), np.intp)
    groups[shortlist.contenders] = 1
    for leg, name in enumerate(("outbound", "inbound")):
        minutes, stops = _assumed(getattr(offers, name), offers, groups)
        for field, _, rows in gaps:
            if field == f"{name}.duration":
                filled.durations[leg, rows] = minutes[rows]
            elif field == f"{name}.stops":
                filled.stops[leg, rows] = stops[rows]
    return assumed


def _spread_out(rows: Matrix, by: int) -> Matrix:
    """Choose a few rows that span one column's values, in ascending order."""
    _, firsts = np.unique(rows[:, by], return_index=True)
    chosen = np.linspace(0, len(firsts) - 1, min(len(firsts), _MOST_DONORS)).round().astype(np.intp)
    return np.asarray(rows[firsts[chosen]])


class GapPenalties:
    """Scores the gaps in a bundle's inputs. `infer` scores the rows of a feature matrix.

    An imported model keeps its library's rules for its `features`, but not for the flight's own fields.
    """

    def __init__(
        self, spec: FeatureSpec, trained: dict[str, Histogram] | None, infer: Callable[[Matrix], NDArray[np.float32]]
    ) -> None:
        self._spec = spec
        self._infer = infer
        self._index = {name: number for number, name in enumerate(spec.columns)}
        self._directed = set(map(extra_behind, spec.costs))
        self._extras: dict[str, list[int]] = {}
        """The columns of each offer's feature whose gaps are scored. The first holds its value."""
        for column, number in sorted(self._index.items(), key=lambda each: each[0].startswith("known.")):
            name = extra_behind(column)
            if name and name.startswith("candidate.") and not spec.imported:
                histogram = (trained or {}).get(name.replace(".", ".features.", 1))
                if name in self._directed or not histogram or histogram.shares[MISSING_BIN] < _USUALLY_MISSING:
                    self._extras.setdefault(name, []).append(number)
        self._own_columns: dict[str, list[int]] = {}
        """The columns in which an imported model reads each field of a flight."""
        for name, own in spec.own_fields.items():
            field = own.path.removesuffix("_minutes").replace(".departure", ".hour")
            self._own_columns[field] = [number for each, number in self._index.items() if extra_behind(each) == name]

    def of(self, shortlist: Shortlist, matrix: Matrix, scores: Column) -> Column | None:
        """Give what each offer's score loses, as a negative number or 0. Give None if there is no gap."""
        gaps = list(self._gaps(shortlist, matrix))
        if not gaps:
            return None
        assumed = matrix.copy()
        if shortlist.offers and any(gap.field in _ASSUMED for gap in gaps):
            assumed = self._spec.matrix(_with_assumed_legs(shortlist, shortlist.offers, gaps))[0]
        self._fill_with_worst(assumed, [trial for gap in gaps if (trial := self._trial(gap, matrix))])
        counts = np.bincount(np.concatenate([gap.lacking for gap in gaps]), minlength=len(scores))
        (rows,) = counts.nonzero()
        # An imported model that has learnt to distrust a gap keeps its library's very scores.
        margin = 0.0 if self._spec.imported else _MARGIN
        penalties: Column = -margin * counts.astype(np.float64)
        penalties[rows] += np.minimum(self._infer(assumed[rows]) - scores[rows], 0)
        self._hold_back_doubtful(shortlist, gaps, scores, penalties)
        return penalties

    def _stated(self, shortlist: Shortlist, matrix: Matrix) -> Iterator[tuple[str, Mask, Mask | bool]]:
        """Yield the fields that may have gaps, each with the offers that state it and those that it applies to."""
        offers = shortlist.offers
        if offers is not None:
            for field, stated in offers.partly_stated().items():
                if self._spec.flights or field in self._own_columns:
                    yield field, stated, offers.round_trip if field.startswith("inbound") else True
        given = None
        for name, columns in self._extras.items():
            is_category = self._spec.extras[name] == "category"
            stated = matrix[:, columns[0] if is_category else self._index[f"known.{name}"]] > 0
            if stated.all() or not stated.any():
                continue
            if is_category:
                # The matrix has 0 both for a missing category and for one that the model does not know.
                given = given or given_extras(shortlist.table, shortlist.query, shortlist.user)
                stated = np.array([value not in (None, "") for value in given[name]])
            yield name, stated, True

    def _gaps(self, shortlist: Shortlist, matrix: Matrix) -> Iterator[_Gap]:
        """Find the gaps among the contenders, and apart from them those of the rest, which must not move them."""
        for field, stated, applies in self._stated(shortlist, matrix):
            contends = np.zeros(len(shortlist), np.bool_)
            contends[shortlist.contenders] = True
            for group, peers in ((contends, contends), (~contends, True)):
                (stating,), (lacking,) = (stated & peers).nonzero(), (group & applies & ~stated).nonzero()
                if len(stating) and len(lacking):
                    yield _Gap(field, stating, lacking)

    def _trial(self, gap: _Gap, matrix: Matrix) -> _Trial | None:
        """List the values that a missing one may have, unless one is already assumed or the model reads none."""
        leg, _, part = gap.field.partition(".")
        if gap.field in _ASSUMED:
            return None
        stated = matrix[gap.stating]
        if columns := self._extras.get(gap.field) or self._own_columns.get(gap.field):
            values = _spread_out(stated[:, columns], by=0)
            if gap.field in self._directed:
                # A cost is tried as far above the highest as that is above the lowest.
                values = np.vstack([values, 2 * values[-1] - values[0]])
            return _Trial(gap.lacking, columns, values)
        named: dict[str, Any] = {}
        if part == "hour":
            named = {f"{leg}.{name}": values for name, values in hour_columns(np.arange(30, DAY, 60)).items()}
        elif part == "carrier" and "carrier.changes" in self._index:
            named = {"carrier.changes": stated[:, self._index["carrier.changes"]].max() + 1}
            if leg == "outbound":
                count = len(self._spec.categories["carrier"]) + 1
                offered = np.unique(stated[:, self._index["carrier#"]])
                carriers = np.arange(count) if count <= _MOST_CARRIERS else offered[:_MOST_CARRIERS]
                named |= {"carrier#": carriers, "carrier.known": 1, "user.prefers_carrier": 0}
        elif part == "date" and "trip.days" in self._index:
            donors = _spread_out(stated, by=self._index["trip.days"])
            named = {name: donors[:, self._index[name]] for name in _STAY_COLUMNS if name in self._index}
        named = {name: values for name, values in named.items() if name in self._index}
        if not named:
            return None
        values = np.column_stack(np.broadcast_arrays(*named.values()))
        return _Trial(gap.lacking, [self._index[name] for name in named], values)

    def _fill_with_worst(self, matrix: Matrix, trials: list[_Trial]) -> None:
        """Put in each gap the value that scores lowest.

        Only so many rows are tried. The others get the value that was the worst on average.
        """
        if not trials:
            return
        tried = max(1, _TRIED_ROWS // sum(len(each.values) for each in trials))
        blocks = []
        for rows, columns, values in trials:
            block = np.repeat(matrix[rows[:tried], None], len(values), axis=1)
            block[:, :, columns] = values
            blocks.append(block.reshape(-1, matrix.shape[1]))
        ends = np.cumsum([len(block) for block in blocks])
        for (rows, columns, values), found in zip(
            trials, np.split(self._infer(np.concatenate(blocks)), ends[:-1]), strict=True
        ):
            scores = found.reshape(-1, len(values))
            worst = np.full(len(rows), scores.sum(axis=0).argmin())
            worst[:tried] = scores.argmin(axis=1)
            matrix[rows[:, None], columns] = values[worst]

    @staticmethod
    def _hold_back_doubtful(shortlist: Shortlist, gaps: list[_Gap], scores: Column, penalties: Column) -> None:
        """Lower the contenders that lack a value that the query limits, below those that are known to meet it."""
        is_doubtful = np.zeros(len(scores), np.bool_)
        for field, _, lacking in gaps:
            if any(getattr(shortlist.query, limit) not in (None, []) for limit in _LIMITS.get(field, ())):
                is_doubtful[lacking] = True
        meeting = shortlist.meeting
        doubtful, sure = meeting[is_doubtful[meeting]], meeting[~is_doubtful[meeting]]
        if len(doubtful) and len(sure):
            lowered = scores + penalties
            penalties[doubtful] += min(0, lowered[sure].min() - lowered[doubtful].max() - _MARGIN)
