"""From scores to the order of a page.

Boosts are added to the scores. Pins come first, then the offers that meet the query, then those that miss it, the
nearest first, and then the repeats of a flight. Caps move offers back within their tier, and last a guarantee brings
an offer forward.
"""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skydew.answers import Notice
from skydew.ranking.candidates.carriers import first_sellers
from skydew.ranking.candidates.constraints import IMPOSSIBLE, MEETS
from skydew.ranking.candidates.offers import Offers, listing
from skydew.ranking.candidates.repeats import same_flights
from skydew.ranking.candidates.shortlist import Shortlist
from skydew.ranking.columns import Column, Indices
from skydew.ranking.request import Diversity, Guarantee, Rules

Order = NDArray[np.intp]
"""The rows of a shortlist, in the order in which they are shown."""
Moves = dict[int, list[str]]
"""By row, the rules and caps that moved it."""

PAGE_VERSION = 2
"""Logs name the rules that ordered a search. Version 1 orders misses by score, and leaves repeats in place."""
_REPEATS = IMPOSSIBLE + 1


class Arrangement(NamedTuple):
    """An order, with how it came about."""

    order: Order
    moves: Moves
    same_as: dict[int, int]
    """By row, the better row of the same flights."""


class _Cap(NamedTuple):
    """A limit on how many offers of one group, such as one destination, stay in front."""

    name: str
    groups: Indices
    most: float


class _Promise(NamedTuple):
    """A guarantee: one of `rows` is within the first `places`."""

    name: str
    rows: NDArray[np.bool_]
    places: int


def _earlier_alike(groups: NDArray[Any]) -> Indices:
    """Count the places before each that hold the same group."""
    by_group = groups.argsort(kind="stable")
    grouped, counts = groups[by_group], np.empty(len(groups), np.intp)
    counts[by_group] = np.arange(len(groups)) - grouped.searchsorted(grouped)
    return counts


def _past_caps(caps: list[_Cap], order: Order, tiers: Indices) -> NDArray[np.bool_]:
    """Mark the places that are past each cap within their tier, as [caps, places].

    An offer that is past one cap uses up no room under the other.
    """
    keys = [cap.groups[order] * (tiers.max() + 1) + tiers for cap in caps]
    if len(caps) == 1:
        return np.asarray(_earlier_alike(keys[0]) >= caps[0].most)[None]
    first, second = caps
    firsts = Counter[int]()
    seconds = Counter[int]()
    past = []
    for one, other in zip(keys[0].tolist(), keys[1].tolist(), strict=True):
        past.append((firsts[one] >= first.most, seconds[other] >= second.most))
        if not any(past[-1]):
            firsts[one] += 1
            seconds[other] += 1
    return np.array(past).T


def _trips(offers: Offers) -> Indices:
    """Number the offers' trips. A trip is two cities and its dates."""
    parts = [offers.origin.city_numbers(), offers.destination.city_numbers(), offers.day, offers.return_day]
    whole = [np.nan_to_num(each).astype(np.intp) for each in parts]
    return np.unique(np.ravel_multi_index(whole, [each.max() + 1 for each in whole]), return_inverse=True)[1]


def _first_carriers(offers: Offers) -> Indices:
    """Group the offers by their first carrier. An offer that names none is a group of its own."""
    first = first_sellers(offers.carriers.numbered())
    return np.where(first, first, len(offers.carriers.codes) + 1 + np.arange(len(offers)))


def _cap_rounds(offers: Offers, diversity: Diversity) -> list[list[_Cap]]:
    """List the caps in the rounds in which they apply.

    The cap on trips goes first, so that near-copies use up none of a city's or a carrier's room.
    """
    copies = []
    others = []
    if diversity.max_per_trip:
        copies.append(_Cap("max_per_trip", _trips(offers), diversity.max_per_trip))
    if diversity.max_per_destination:
        others.append(_Cap("max_per_destination", offers.destination.city_numbers(), diversity.max_per_destination))
    if diversity.max_per_carrier:
        others.append(_Cap("max_per_carrier", _first_carriers(offers), diversity.max_per_carrier))
    return [caps for caps in (copies, others) if caps]


def _is_due(waiting: list[tuple[int, int]], filled: int) -> bool:
    """Tell whether a promised row must take the next place. `waiting` holds last places and rows, soonest first."""
    return any(last_place - filled <= count for count, (last_place, _) in enumerate(waiting, 1))


class Page:
    """The fixed rules that order one search, whatever the scores."""

    def __init__(
        self, shortlist: Shortlist, diversity: Diversity | None, rules: Rules | None = None, version: int = PAGE_VERSION
    ) -> None:
        self._shortlist = shortlist
        self._misses = shortlist.misses if version > 1 else shortlist.misses.all_alike()
        self._flights = same_flights(shortlist.offers) if shortlist.offers and version > 1 else None
        self.warnings: list[Notice] = []
        self.boosts: Column | None = None
        self._pins: list[int] = []
        self._promises: list[_Promise] = []
        self._cap_rounds = _cap_rounds(shortlist.offers, diversity) if diversity and shortlist.offers else []
        if rules and (rules.pin or rules.boost):
            self._read_ids(list(dict.fromkeys(map(str, rules.pin or ()))), rules.boost or {})
        if rules and rules.guarantee:
            self._read_guarantee(rules.guarantee)

    def _read_ids(self, pins: list[str], boosts: dict[str, float]) -> None:
        rows = {str(name): row for row, name in enumerate(self._shortlist.table.ids)}
        self._pins = [rows[name] for name in pins if name in rows]
        if boosts:
            self.boosts = np.array([boosts.get(str(name), 0.0) for name in self._shortlist.table.ids])
        if absent := [name for name in (*pins, *boosts) if name not in rows]:
            self.warnings.append(Notice("unknown_id", f"rules name {listing(absent)}, which no offer has; ignored"))

    def _read_guarantee(self, guarantee: Guarantee) -> None:
        shortlist = self._shortlist
        measures = {"cheapest": shortlist.prices, "fastest": shortlist.offers.minutes if shortlist.offers else None}
        for name, measure in measures.items():
            if not (places := getattr(guarantee, name)) or not len(shortlist.meeting):
                continue
            stated = np.nan if measure is None else measure
            values = np.where(shortlist.unmet, np.nan, stated)
            if (best := values == np.fmin.reduce(values)).any():
                self._promises.append(_Promise(f"guarantee.{name}", best, int(places)))
            else:
                message = f"rules.guarantee.{name} is not kept: the offers do not say which is the {name}"
                self.warnings.append(Notice("broken_guarantee", message))

    def boosted(self, scores: Column) -> Column:
        """Add the request's boosts to a model's scores."""
        return scores if self.boosts is None else scores + self.boosts

    def order(self, scores: Column) -> Order:
        """Order the rows by a model's own scores."""
        return self.arrange(scores).order

    def randomised(self, scores: Column, temperature: float, rng: np.random.Generator) -> Order:
        """Sample an order from the Plackett-Luce model of `scores / temperature`, and apply the same rules."""
        return self.arrange(scores, temperature * rng.gumbel(size=len(scores))).order

    def flights_meeting_query(self) -> int:
        """Count the distinct flights that meet the query."""
        meeting = self._shortlist.meeting
        return len(meeting if self._flights is None else set(self._flights[meeting].tolist()))

    def nearest_first(self, scores: Column) -> Order:
        """Order the rows by how far they miss the query, and then by score, with no rule."""
        order = (-scores).argsort(kind="stable")
        if len(self._shortlist.meeting) == len(order):
            return order
        return order[self._misses.distance[order].argsort(kind="stable")]

    def broken_promises(self, order: Order) -> list[Notice]:
        """Warn of each guarantee that an order does not keep."""
        return [
            Notice("broken_guarantee", f"rules.{each.name} is not kept: pins or the other guarantee take its places")
            for each in self._promises
            if not each.rows[order[: each.places]].any()
        ]

    def arrange(self, scores: Column, noise: Column | None = None) -> Arrangement:
        """Order the rows by a model's own scores, plus any `noise`.

        The noise has no say in which offer stands for its flights, or a flight would get a draw for each of its offers.
        """
        scores = self.boosted(scores)
        order = self.nearest_first(scores)
        same_as = {} if self._flights is None else self._repeats(self._flights, order)
        if noise is not None:
            order = self.nearest_first(scores + noise)
        moves: Moves = {row: ["pin"] for row in self._pins}
        for row in [] if self.boosts is None else self.boosts.nonzero()[0].tolist():
            moves.setdefault(row, []).append("boost")
        if self._pins or same_as or self._cap_rounds:
            tiers = self._misses.tiers
            tiers[list(same_as)] = _REPEATS
            if self._pins:
                order = np.concatenate([self._pins, order[~np.isin(order, self._pins)]])
                tiers[self._pins] = MEETS
            order = order[tiers[order].argsort(kind="stable")]
            if self._cap_rounds:
                order = self._capped(order, tiers[order], moves)
        return Arrangement(self._promised(order, moves) if self._promises else order, moves, same_as)

    def _repeats(self, flights: Indices, order: Order) -> dict[int, int]:
        """Find the offer that stands for each repeat: a pinned one, else a guaranteed one, else the best."""
        for promise in reversed(self._promises):
            order = order[(~promise.rows[order]).argsort(kind="stable")]
        # Rows that repeat no other have their own index as their number.
        rows = [*self._pins, *order[flights[order] >= len(flights)].tolist()]
        best: dict[int, int] = {}
        for row, flight in zip(rows, flights[rows].tolist(), strict=True):
            best.setdefault(flight, row)
        standing = {*self._pins, *best.values()}
        return {
            row: best[flight] for row, flight in zip(rows, flights[rows].tolist(), strict=True) if row not in standing
        }

    def _capped(self, order: Order, tiers: Indices, moves: Moves) -> Order:
        """Move the offers that are past a cap behind the rest of their tier. Pins count towards a cap, but stay."""
        past_each: dict[str, NDArray[np.bool_]] = {}
        is_repeat = tiers == _REPEATS
        for caps in self._cap_rounds:
            past = _past_caps(caps, order, tiers)
            past[:, : len(self._pins)] = False
            past[:, is_repeat] = False
            # Each tier splits in two: the offers within the caps, and then those past them.
            tiers = 2 * tiers + past.any(axis=0)
            past_each |= {cap.name: places for cap, places in zip(caps, past, strict=True)}
        arranged = tiers.argsort(kind="stable")
        fell = arranged.argsort() > np.arange(len(order))
        for name, places in past_each.items():
            for row in order[places & fell].tolist():
                moves.setdefault(row, []).append(name)
        return order[arranged]

    def _promised(self, order: Order, moves: Moves) -> Order:
        """Bring each guaranteed offer forward, no further than it must. Of equal offers, the best placed is chosen."""
        chosen = {each.name: int(order[each.rows[order].argmax()]) for each in self._promises}
        before: list[int] = order.tolist()
        last_places: dict[int, int] = {}
        for each in sorted(self._promises, key=lambda each: (each.places, before.index(chosen[each.name]))):
            last_places.setdefault(chosen[each.name], each.places)
        waiting = [(last_place, row) for row, last_place in last_places.items() if row not in self._pins]
        page, rest = before[: len(self._pins)], before[len(self._pins) :]
        while waiting:
            row = waiting[0][1] if _is_due(waiting, len(page)) else rest[0]
            if len(page) < before.index(row):
                moves.setdefault(row, []).extend(name for name, promised in chosen.items() if promised == row)
            page.append(row)
            rest.remove(row)
            waiting = [pair for pair in waiting if pair[1] != row]
        return np.array(page + rest)
