"""From scores to the order of a page: the query first, then diversity, and now and then a drawn order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from skydew.ranking.request import Diversity
from skydew.ranking.shortlist import Shortlist

Order = NDArray[np.intp]


def _earlier_alike(groups: NDArray[Any]) -> Order:
    """How many places before each hold the same group."""
    by_group = groups.argsort(kind="stable")
    grouped, counts = groups[by_group], np.empty(len(groups), np.intp)
    counts[by_group] = np.arange(len(groups)) - grouped.searchsorted(grouped)
    return counts


class Page:
    """The fixed rules that order one search, whatever the scores."""

    def __init__(self, shortlist: Shortlist, diversity: Diversity | None) -> None:
        self._behind, offers = (shortlist.unmet > 0).astype(np.int8), shortlist.offers
        self._caps: list[tuple[Order, float]] = []
        if diversity and offers is not None:
            cities = offers.destination.city_numbers()
            if diversity.max_per_trip:
                trips = [offers.origin.city_numbers(), cities, offers.day, np.nan_to_num(offers.return_day)]
                numbers = np.ravel_multi_index(
                    [each.astype(np.intp) for each in trips], (1 << 14, 1 << 14, 1 << 17, 1 << 17)
                )
                self._caps.append((np.unique(numbers, return_inverse=True)[1], diversity.max_per_trip))
            if diversity.max_per_destination:
                self._caps.append((cities, diversity.max_per_destination))

    def order(self, scores: NDArray[np.float64]) -> Order:
        """Rows, first place first. An offer that one cap has moved back uses up no room under the next."""
        order = (-scores).argsort(kind="stable")
        tiers = self._behind[order]
        for groups, cap in self._caps:
            tiers = 2 * tiers + (_earlier_alike(4 * groups[order] + tiers) >= cap)
        return order[tiers.argsort(kind="stable")]

    def drawn(self, scores: NDArray[np.float64], temperature: float, rng: np.random.Generator) -> Order:
        """From the Plackett-Luce model of `scores / temperature`, and then by the same rules."""
        return self.order(scores / temperature + rng.gumbel(size=len(scores)))
