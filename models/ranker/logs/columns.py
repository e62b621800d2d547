"""What each column of a table means: one row is one candidate."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from skydew.models.ranker.logs import cells

_LEG: dict[str, Callable[..., Any]] = {
    "departure": cells.time,
    "arrival": cells.time,
    "duration_minutes": cells.number,
    "stops": cells.whole,
    "carrier": cells.codes,
    "origin": cells.text,
    "destination": cells.text,
}
_FIELDS: dict[str, dict[str, Callable[..., Any]]] = {
    "search": {"search_id": cells.text, "kind": cells.word, "top_k": cells.whole},
    "diversity": dict.fromkeys(("max_per_destination", "max_per_trip"), cells.whole),
    "served": dict.fromkeys(("model", "version"), cells.text)
    | {"explore_share": cells.number, "temperature": cells.number, "drawn": cells.flag},
    "query": dict.fromkeys(("searched_on", "depart_from", "depart_to"), cells.day)
    | dict.fromkeys(("origins", "destinations", "weekdays", "return_weekdays", "excluded_places"), cells.codes)
    | {"max_stops": cells.whole, "depart_hours": cells.numbers, "return_hours": cells.numbers}
    | {"min_nights": cells.whole, "max_nights": cells.whole, "max_price": cells.number, "currency": cells.text},
    "user": dict.fromkeys(("recent_destinations", "preferred_carriers"), cells.codes)
    | {"id": cells.text, "home_airport": cells.text, "typical_price": cells.number},
    "outbound": _LEG,
    "inbound": _LEG,
    "candidate": dict.fromkeys(("id", "origin", "destination", "currency"), cells.text)
    | {"clicked": cells.flag, "booked": cells.flag, "shown": cells.flag, "position": cells.whole}
    | {"price": cells.number, "relevance": cells.number},
}
_FEATURE = re.compile(r"(?:(query|user|candidate)[._ ])?features[._ ](.+)", re.IGNORECASE)
_SCORES = re.compile(r"scores[._ ](.+)", re.IGNORECASE)


class Column(NamedTuple):
    part: str
    """search, candidate, or one of their parts, such as query, outbound or scores."""
    field: str
    convert: Callable[[Any], Any]
    is_feature: bool = False

    @property
    def per_search(self) -> bool:
        return self.part in ("search", "query", "user", "diversity", "served")


def _squeezed(name: str) -> str:
    return re.sub(r"[\s._-]", "", name).lower()


# A field's part may be left out where that is clear; a bare `currency` or `id` is the candidate's.
_BY_NAME = {
    _squeezed(prefix + field): Column(part, field, convert)
    for part, fields in _FIELDS.items()
    for field, convert in fields.items()
    for prefix in ([part] if fields is _LEG or part == "served" else [part, ""])
}


def column_named(name: str, comma_decimals: bool = False) -> Column | None:
    """Letter case does not matter; nor do dots, spaces and underscores, but in a feature's own name."""
    if found := _FEATURE.fullmatch(name.strip()):
        convert = partial(cells.feature, comma_decimals=comma_decimals)
        return Column((found[1] or "candidate").lower(), found[2].casefold(), convert, is_feature=True)
    scores = _SCORES.fullmatch(name.strip())
    column = Column("scores", scores[1].casefold(), cells.number) if scores else _BY_NAME.get(_squeezed(name))
    if column and comma_decimals and column.convert is cells.number:
        return column._replace(convert=partial(cells.number, comma_decimals=True))
    return column
