"""Simulated travellers who react to a served page: they click an offer if they look at its rank and like it."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from skydew.models.ranker.simulator.market import Floats
from skydew.models.ranker.simulator.searches import Simulated

Json = dict[str, Any]

_EAGERNESS, _BOOKING_SHARE = 3.0, 0.15


class Visit:
    """One traveller, with the request that their search makes."""

    def __init__(self, simulated: Simulated) -> None:
        self.request: Json = msgspec.to_builtins(simulated.search) | {"top_k": 20}
        del self.request["kind"]
        for offer in self.request["candidates"]:
            del offer["clicked"], offer["booked"]
        odds = np.exp(simulated.utility - simulated.utility.max())
        liking = 1 - np.exp(-_EAGERNESS * odds / odds.sum())
        self._liking = dict(zip((each.id for each in simulated.search.candidates), liking, strict=True))

    def click_chances(self, page: Sequence[str | int]) -> Floats:
        """The chance of a look is no curve that the offline estimate can fit exactly."""
        rank = np.arange(len(page))
        return np.asarray((0.3 / (1 + rank) + 0.7 * 0.85**rank) * [self._liking[name] for name in page])

    def make(self, post: Callable[[str, Any], Json], rng: np.random.Generator) -> float:
        """Search, and report what was clicked. Returns the clicks that the page earns on average."""
        answer = post("/rank", self.request)
        page = [row["id"] for row in answer["ranking"]]
        chances = self.click_chances(page)
        events = [
            {"search_id": answer["search_id"], "id": page[rank], "event": event}
            for rank in np.flatnonzero(rng.random(len(page)) < chances)
            for event in ("click", "booking")[: 1 + (rng.random() < _BOOKING_SHARE)]
        ]
        if events:
            post("/feedback", events)
        return float(chances.sum())
