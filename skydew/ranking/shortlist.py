"""A search's candidates, checked and set against its query. Serving, training and evaluation all start here."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skydew.ranking.constraints import broken, check_query
from skydew.ranking.offers import Offers
from skydew.ranking.request import Candidate, Query, User


class Shortlist:
    """`numbers` are the candidates' places in the request. Without `flights`, they have only `features`."""

    def __init__(
        self, candidates: Sequence[Candidate], query: Query, user: User, numbers: Sequence[int], flights: bool = True
    ) -> None:
        check_query(query)
        self.candidates, self.query, self.user, self.numbers = candidates, query, user, numbers
        self.offers = Offers(candidates, query, numbers) if flights else None
        self.unmet = np.zeros(len(candidates), np.int64) if self.offers is None else broken(self.offers, query)
        meeting = np.flatnonzero(self.unmet == 0)
        self.contenders = meeting if len(meeting) else np.arange(len(candidates))
        """The rows that meet the query, or all where none does."""

    def __len__(self) -> int:
        return len(self.candidates)

    def relative(self, compare: Callable[..., NDArray[Any]], *columns: NDArray[Any]) -> NDArray[Any]:
        """Contenders are compared only with each other, so that the rest cannot move them. The rest, with all."""
        values, rows = compare(*columns), self.contenders
        if len(rows) < len(self.candidates):
            values.T[rows] = compare(*[column.take(rows, axis=-1) for column in columns]).T
        return values
