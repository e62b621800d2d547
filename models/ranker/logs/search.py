"""A logged search: a `/rank` request with what the user did."""

from typing import Annotated, Literal, cast

import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from skydew.errors import InvalidValueError
from skydew.ranking.constraints import check_query
from skydew.ranking.offers import Offers
from skydew.ranking.request import Amount, Candidate, Code, Features, Leg, Outbound, Part, Query, User

Flag = bool | Annotated[int, Meta(ge=0, le=1)] | None
FLIGHT_FIELDS = ("origin", "destination", "price", "outbound")


class LoggedCandidate(Part):
    """As a request's candidate, but data with only `features` may leave the flight out."""

    id: str | int | None = None
    origin: Code | None = None
    destination: Code | None = None
    price: Amount | None = None
    outbound: Outbound | None = None
    inbound: Leg | None = None
    currency: Code | None = None
    features: Features | None = None
    clicked: Flag = None
    booked: Flag = None
    relevance: Annotated[float, Meta(ge=0, le=30)] | None = None
    """A graded label, in place of clicks and bookings."""
    position: Annotated[int, Meta(ge=0)] | None = None
    """Where it was shown. By default, its place in the log."""


class Search(Part):
    search_id: str | int
    candidates: list[LoggedCandidate]
    kind: Literal["exact", "fuzzy"] | None = None
    query: Query | None = None
    user: User | None = None
    top_k: int | None = None

    def parts(self) -> tuple[list[Candidate], Query, User]:
        return cast(list[Candidate], self.candidates), self.query or Query(), self.user or User()

    def offers(self) -> Offers | None:
        """None for data that has only `features`."""
        first = self.candidates[0]
        if first.features is not None and not any(each.price or each.outbound for each in self.candidates):
            return None
        for index, each in enumerate(self.candidates):
            if not (each.origin and each.destination and each.price and each.outbound):
                missing = next(name for name in FLIGHT_FIELDS if not getattr(each, name))
                raise InvalidValueError(f"candidates[{index}].{missing}: is required")
        candidates, query, _ = self.parts()
        check_query(query)
        return Offers(candidates, query, range(len(candidates)))

    def gains(self) -> NDArray[np.float64]:
        """2^grade − 1, where a click is grade 1 and a booking grade 2."""
        grades = [
            (2 if each.booked else bool(each.clicked)) if each.relevance is None else each.relevance
            for each in self.candidates
        ]
        return np.exp2(np.array(grades, np.float64)) - 1

    def positions(self) -> NDArray[np.int64]:
        """From 0, whether the log counts from 0 or 1. Graded labels have none, -1, unless they state one."""
        stated = [each.position for each in self.candidates]
        if None not in stated:
            return np.array(stated, np.int64) - min(1, *cast(list[int], stated))
        graded = self.candidates[0].relevance is not None
        return np.full(len(stated), -1) if graded else np.arange(len(stated))
