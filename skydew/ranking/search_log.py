"""A logged search: a `/rank` request with what the user did."""

from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal, cast

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import NDArray

from skydew.errors import InvalidValueError
from skydew.files import replacing
from skydew.ranking.candidates.shortlist import Shortlist
from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.features.extras import folded
from skydew.ranking.page.ordering import PAGE_VERSION
from skydew.ranking.request import (
    Amount,
    Candidate,
    Code,
    Diversity,
    Features,
    Leg,
    Outbound,
    Query,
    Rules,
    StrictStruct,
    User,
)

Flag = bool | Annotated[int, Meta(ge=0, le=1)] | Annotated[float, Meta(ge=0, le=1, multiple_of=1)] | None
SERVED_SCORES = "served"
"""The column of scores that `skydew join` fills."""


class LoggedCandidate(StrictStruct):
    """An offer with what the user did with it. Data that has only `features` may leave the flight out."""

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
    position: Annotated[int, Meta(ge=0)] | Annotated[float, Meta(ge=0, le=1e9, multiple_of=1)] | None = None
    """Where it was shown. By default, its place in the log."""
    shown: Flag = None
    """This is false for an offer that the user never had the chance to click."""
    scores: dict[str, float | None] | None = None
    """Other models' scores, by the name of each model."""
    value: float | None = None
    """What its click and its booking were worth."""


class Served(StrictStruct):
    """Which model ranked a search, and how its order came about."""

    model: str
    version: str
    explore_share: Annotated[float, Meta(ge=0, le=1)]
    """The chance that its order was randomised. `drawn` says whether it was."""
    temperature: Annotated[float, Meta(gt=0)]
    drawn: bool
    shares: dict[str, float] | None = None
    """Each model's share of the users, if that is how this one was chosen."""
    page_version: Annotated[int, Meta(ge=1, le=PAGE_VERSION)] = 1
    """Which rules turned the scores into an order. The offline estimate must apply the same."""


class LoggedSearch(StrictStruct):
    """A `/rank` request whose candidates say what the user did."""

    search_id: str | int
    candidates: list[LoggedCandidate]
    kind: Literal["exact", "fuzzy"] | None = None
    query: Query | None = None
    user: User | None = None
    top_k: int | Annotated[float, Meta(multiple_of=1)] | None = None
    diversity: Diversity | None = None
    explain: bool | None = None
    served: Served | None = None
    rules: Rules | None = None
    journal: bool | None = None
    searched_at: datetime | None = None
    """When it was ranked. Without an offset, it is in UTC."""
    sampling_weight: Annotated[float, Meta(gt=0, le=1e12)] | None = None
    """How many searches it stands for in a sampled log: 1 over its chance of being kept. By default, 1."""

    def parts(self) -> tuple[list[Candidate], Query, User]:
        """Give the candidates, the query and the user, as a request would."""
        return cast(list[Candidate], self.candidates), self.query or Query(), self.user or User()

    def shortlist(self) -> Shortlist:
        """Check the candidates.

        A search that has some of a flight's fields must have them all, unless the service ranked it as it is.
        """
        has_some = self.candidates[0].features is None or any(each.price or each.outbound for each in self.candidates)
        flights = has_some and not self.served
        candidates, query, user = self.parts()
        return Shortlist(CandidateTable.of(candidates), query, user, flights)

    def column(self, name: str) -> NDArray[np.float64] | None:
        """Give `scores.NAME` of every candidate, or None if no candidate has it."""
        name = name.casefold().removeprefix("scores.")
        values = np.array([folded(each.scores).get(name) for each in self.candidates], np.float64)
        if (missing := np.isnan(values)).any() and not missing.all():
            raise InvalidValueError(
                f"candidates[{missing.argmax()}] has no scores.{name}; score all of a search or none"
            )
        return None if missing.all() else values

    def gains(self) -> NDArray[np.float64]:
        """Give each candidate's gain, 2^grade − 1, where a click is grade 1 and a booking grade 2."""
        grades = [
            (2 if each.booked else bool(each.clicked)) if each.relevance is None else each.relevance
            for each in self.candidates
        ]
        return np.exp2(np.array(grades, np.float64)) - 1

    def shown(self, gains: NDArray[np.float64]) -> NDArray[np.bool_]:
        """Mark the candidates that could be clicked, or all of them where none could."""
        shown = np.array([each.shown is None or bool(each.shown) for each in self.candidates]) | (gains > 0)
        return np.asarray(shown | ~shown.any())

    def positions(self) -> NDArray[np.int64]:
        """Give where each candidate was shown, from 0, whether the log counts from 0 or 1.

        Graded labels that state no position get -1.
        """
        stated = [each.position for each in self.candidates]
        if None not in stated:
            return np.array(stated, np.int64) - min(1, *cast(list[int], stated))
        graded = self.candidates[0].relevance is not None
        return np.full(len(stated), -1) if graded else np.arange(len(stated))


def write_json_lines(searches: Iterable[LoggedSearch], path: Path) -> None:
    """Write a log with one search a line."""
    with replacing(path) as scratch, scratch.open("wb") as file:
        file.writelines(msgspec.json.encode(search) + b"\n" for search in searches)
