"""A search's candidates, checked and set against its query. Serving, training and evaluation all start here."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from skydew.ranking.candidates.constraints import Misses, WantedPlaces, check_query, misses, place_ends
from skydew.ranking.candidates.offers import Offers
from skydew.ranking.candidates.prices import read_prices
from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.columns import Column
from skydew.ranking.places.asked import AskedPlaces
from skydew.ranking.places.groups import PLACE_FIELDS
from skydew.ranking.request import Query, User


class Shortlist:
    """A search's checked candidates, with the constraints that each one breaks.

    With `flights`, a candidate that is no flight is refused. Without, the candidates are read as flights only if they
    all are.
    """

    def __init__(self, table: CandidateTable, query: Query, user: User, flights: bool = True) -> None:
        check_query(query)
        self.table = table
        self.query = query
        self.user = user
        self.offers = Offers(table, query) if flights or table.are_flights() else None
        self.prices: Column | None = None
        """The prices in the query's currency, or None unless every candidate has one."""
        if self.offers is not None:
            self.prices = self.offers.price
        elif table.all_state("price"):
            self.prices = read_prices(table, query)
        self.places = AskedPlaces()
        self.wanted = self._wanted(query, PLACE_FIELDS, self.places) | self._users_places()
        """The places of the query and of the user, by field."""
        self.misses = misses(query, self.wanted, self.offers, self.prices, table.count)
        self.unmet = self.misses.unmet
        (self.meeting,) = (self.unmet == 0).nonzero()
        self.contenders = self.meeting if len(self.meeting) else np.arange(table.count)
        """The contenders are the rows that meet the query, or all rows where none does."""

    def __len__(self) -> int:
        return self.table.count

    def _wanted(self, query: Query, fields: Iterable[str], places: AskedPlaces) -> WantedPlaces:
        if self.offers is None:
            return {}
        wanted = {}
        for field in fields:
            texts = getattr(query, field)
            offered = [each for end in place_ends(self.offers, field) for each in end.distinct] if texts else []
            wanted[field] = places.read(field, texts, offered)
        return wanted

    def _users_places(self) -> WantedPlaces:
        if self.offers is None:
            return {}
        home = [self.user.home_airport] if self.user.home_airport else None
        visited = self.user.recent_destinations
        return {
            "home_airport": self.places.read("home_airport", home, self.offers.origin.distinct),
            "recent_destinations": self.places.read("recent_destinations", visited, self.offers.destination.distinct),
        }

    def misses_with(self, changes: dict[str, Any]) -> Misses:
        """Set the same candidates against the query with new values for some of its fields."""
        query = replace(self.query, **changes)
        wanted = self.wanted | self._wanted(query, changes.keys() & PLACE_FIELDS, AskedPlaces())
        return misses(query, wanted, self.offers, self.prices, len(self))

    def relative(self, compare: Callable[..., NDArray[Any]], *columns: NDArray[Any]) -> NDArray[Any]:
        """Compute features that compare each offer with its list.

        Contenders are compared only with each other, so that an offer that breaks the query cannot move them. The other
        offers are compared with the whole list.
        """
        values, rows = compare(*columns), self.contenders
        if len(rows) < self.table.count:
            values[..., rows] = compare(*[column.take(rows, axis=-1) for column in columns])
        return values
