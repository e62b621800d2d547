"""Who sells and who operates each offer."""

from functools import cached_property, lru_cache
from itertools import chain, zip_longest
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.columns import Indices
from skydew.ranking.places.gazetteer import tidy


@lru_cache(maxsize=4096)
def _tidy_codes(written: str | tuple[str, ...] | None) -> tuple[str, ...]:
    return (tidy(written),) if isinstance(written, str) else tuple(map(tidy, written or ()))


class CarrierColumn(NamedTuple):
    """One field of carriers, such as `outbound.carrier`. Row `i` has the tidy codes `distinct[rows[i]]`."""

    distinct: list[tuple[str, ...]]
    rows: Indices

    @classmethod
    def of(cls, table: CandidateTable, field: str) -> "CarrierColumn":
        written, rows = table.coded(field)
        return cls(list(map(_tidy_codes, written)), rows)

    def stated(self) -> NDArray[np.bool_]:
        """Mark the rows that name a carrier."""
        return np.array(list(map(bool, self.distinct)))[self.rows]

    def among(self, wanted: set[str]) -> NDArray[np.bool_]:
        """Mark the rows that name any of the wanted carriers."""
        return np.array([not wanted.isdisjoint(codes) for codes in self.distinct])[self.rows]


class Carriers:
    """The carriers of a search's offers."""

    def __init__(self, table: CandidateTable) -> None:
        self._table = table
        self.outbound = self.inbound = CarrierColumn.of(table, "outbound.carrier")
        self._sellers = [self.outbound]
        if not table.agree("outbound.carrier", "inbound.carrier"):
            self.inbound = CarrierColumn.of(table, "inbound.carrier")
            self._sellers.append(self.inbound)
        self.codes = list(dict.fromkeys(chain(*self.outbound.distinct, *self.inbound.distinct)))
        """Every carrier that sells a part of an offer."""

    def numbered(self) -> Indices:
        """Give each offer's sellers in their order, as [places, offers].

        Each is its index in `codes`, counted from 1. A place that an offer does not fill has 0.
        """
        number_of = dict(zip([None, *self.codes], range(len(self.codes) + 1), strict=True))
        places = [
            np.fromiter(map(number_of.get, codes), np.intp, len(codes))[rows]
            for distinct, rows in self._sellers
            for codes in zip_longest(*distinct)
        ]
        return np.array(places or [np.zeros(self._table.count, np.intp)])

    def combinations(self) -> Indices:
        """Number the offers, so that those with the same sellers in each direction get the same number."""
        return self.outbound.rows * len(self.inbound.distinct) + self.inbound.rows

    @cached_property
    def _operating(self) -> list[CarrierColumn]:
        fields = ("outbound.operating_carrier", "inbound.operating_carrier")
        return [CarrierColumn.of(self._table, field) for field in fields if field in self._table]

    @cached_property
    def operators(self) -> set[str]:
        """Give every carrier that an offer names as an operator."""
        return {code for each in self._operating for codes in each.distinct for code in codes}

    def of_offer(self, row: int) -> set[str]:
        """Give the carriers that sell or operate any part of one offer."""
        return {code for distinct, rows in (*self._sellers, *self._operating) for code in distinct[rows[row]]}

    def include(self, codes: list[str]) -> NDArray[np.bool_]:
        """Mark the offers of which one of these carriers sells or operates any part."""
        wanted = set(map(tidy, codes))
        return np.asarray(np.any([each.among(wanted) for each in (*self._sellers, *self._operating)], axis=0))


def first_sellers(numbered: Indices) -> Indices:
    """Give the number of each offer's first seller, or 0 if it names none. It takes what `numbered` gives."""
    first: Indices = numbered[0]
    for later in numbered[1:]:
        if np.count_nonzero(first) == len(first):
            break
        first = np.where(first, first, later)
    return first


def seller_changes(numbered: Indices) -> Indices:
    """Count each offer's distinct sellers beyond its first. It takes what `numbered` gives."""
    changes = np.zeros(numbered.shape[1], np.intp)
    for place in range(1, len(numbered)):
        earlier, own = numbered[:place], numbered[place]
        changes += (own > 0) & earlier.any(axis=0) & (earlier != own).all(axis=0)
    return changes
