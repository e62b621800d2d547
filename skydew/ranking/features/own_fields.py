"""The fields of a request that an imported model's columns may name, as a search log's table names them."""

import math
import re
from typing import Any, NamedTuple

from skydew.ranking.candidates.shortlist import Shortlist

_LEGS = ("outbound", "inbound")
_NUMBERS = (
    "price",
    *(f"{leg}.{name}" for leg in _LEGS for name in ("stops", "duration_minutes")),
    *(f"query.{name}" for name in ("min_nights", "max_nights", "max_price", "max_stops", "max_duration_minutes")),
    "user.typical_price",
)
_TEXTS = (
    *("origin", "destination", "currency"),
    *(f"{leg}.{name}" for leg in _LEGS for name in ("carrier", "operating_carrier", "origin", "destination")),
    *(f"{leg}.{name}" for leg in _LEGS for name in ("departure", "arrival")),
    *(f"query.{name}" for name in ("origins", "destinations", "weekdays", "return_weekdays", "currency")),
    *(f"query.{name}" for name in ("searched_on", "depart_from", "depart_to", "excluded_places", "exclude_carriers")),
    *(f"user.{name}" for name in ("home_airport", "recent_destinations", "preferred_carriers")),
)


def _squeezed(name: str) -> str:
    return re.sub(r"[\s._-]", "", name)


class OwnField(NamedTuple):
    """A field of an offer, of the query or of the user, such as `outbound.stops`."""

    path: str

    @classmethod
    def named(cls, column: str) -> "OwnField | None":
        """Find the field that a column in lower case names, whatever its punctuation."""
        wanted = _squeezed(column).removeprefix("candidate")
        return next((cls(path) for path in (*_NUMBERS, *_TEXTS) if _squeezed(path) == wanted), None)

    @property
    def is_text(self) -> bool:
        return self.path in _TEXTS

    @property
    def is_the_offers(self) -> bool:
        return not self.path.startswith(("query.", "user."))

    def values(self, shortlist: Shortlist, converts_prices: bool) -> list[Any]:
        """Give the field's value for each offer, with None for a gap. Several codes are joined by spaces."""
        part, _, name = self.path.rpartition(".")
        if self.path == "price" and converts_prices and shortlist.prices is not None:
            return list(shortlist.prices.tolist())
        if name in ("duration_minutes", "stops") and shortlist.offers is not None:
            # A duration may follow from the two times.
            legs = getattr(shortlist.offers, part)
            column = legs.stops if name == "stops" else legs.minutes
            return [None if math.isnan(each) else each for each in column.tolist()]
        if self.is_the_offers:
            stated = shortlist.table.values(self.path)
        else:
            stated = [getattr(getattr(shortlist, part), name)] * len(shortlist)
        if not self.is_text:
            return stated
        return [(" ".join(each) if isinstance(each, list | tuple) else str(each)) if each else None for each in stated]
