"""Kiwi's itineraries."""

from collections.abc import Iterator
from datetime import UTC, datetime

from skydew.ranking.vendors.trips import Json, Segment, fare, leg, trip, whole_number

_OLDER_NAMES = {
    "local_departure": "dTime",
    "local_arrival": "aTime",
    "utc_departure": "dTimeUTC",
    "utc_arrival": "aTimeUTC",
}
_CABINS = {"M": "economy", "W": "premium_economy", "C": "business", "F": "first"}
_SELF_TRANSFER = ("vi_connection", "bags_recheck_required")
_MOST_LANDINGS = 50


def _segment(given: Json) -> Segment:
    return Segment(given.get("airline"), given.get("operating_carrier"))


def _add_landings(legs: list[Json], landings: int) -> None:
    """Share out the landings that Kiwi counts for the whole trip. Each goes to the direction with fewer stops."""
    for _ in range(min(landings, _MOST_LANDINGS)):
        min(legs, key=lambda each: each["stops"])["stops"] += 1


def _time(segment: Json, name: str) -> datetime:
    """Read a time without its zone. Kiwi marks local times as UTC: with a Z, or in its older format as Unix times."""
    if name not in segment and (older := _OLDER_NAMES[name]) in segment:
        return datetime.fromtimestamp(float(segment[older]), UTC).replace(tzinfo=None)
    stated = datetime.fromisoformat(segment[name])
    # A database may have moved all times to its own zone. The one in UTC then shows it.
    in_utc = segment.get(name.replace("local", "utc"))
    was_moved = bool(stated.tzinfo and in_utc and datetime.fromisoformat(in_utc).utcoffset())
    return (stated.astimezone(UTC) if was_moved else stated).replace(tzinfo=None, microsecond=0)


def _fare(offer: Json, parts: list[Json], route: list[Json]) -> Json | None:
    flags = [each.get("virtual_interlining") for each in (offer, *parts)]
    flags += (each.get(key) for each in route for key in _SELF_TRANSFER)
    stated = [flag for flag in flags if flag is not None]
    free = None
    if (prices := offer.get("bags_price")) is not None:
        # The key "hand" is for a cabin bag.
        checked = {int(count): price for count, price in prices.items() if count.isdecimal() and price is not None}
        free = max((count for count, price in checked.items() if not float(price)), default=0)
    cabins = [_CABINS.get(each.get("fare_category", "")) for each in route]
    return fare(cabins, [free], any(stated) if stated else None)


def _directions(itinerary: Json) -> Iterator[tuple[Json, tuple[str, str]]]:
    """Yield an itinerary's way out, and its way back if it has one, each with its two airports."""
    start, end = itinerary["flyFrom"], itinerary["flyTo"]
    for direction in (0, 1):
        if segments := [segment for segment in itinerary["route"] if int(segment.get("return") or 0) == direction]:
            first, last = segments[0], segments[-1]
            took = _time(last, "utc_arrival") - _time(first, "utc_departure")
            times = _time(first, "local_departure").isoformat(), _time(last, "local_arrival").isoformat()
            ends = (first.get("flyFrom", end), last.get("flyTo", start)) if direction else (start, end)
            yield leg(*times, took.total_seconds() / 60, list(map(_segment, segments))), ends


def _currency(offer: Json, response: Json) -> str | None:
    same = [code for code, price in (offer.get("conversion") or {}).items() if price == offer["price"]]
    return offer.get("currency") or response.get("currency") or (same[0] if len(same) == 1 else None)


def candidate(offer: Json, response: Json) -> Json:
    """Convert one of Kiwi's itineraries to a `/rank` candidate."""
    # The `route` of a multi-city result holds an itinerary for each leg, where others have segments.
    parts = offer["route"] if any("route" in each for each in offer["route"]) else [offer]
    legs: list[Json] = []
    ends: list[tuple[str, str]] = []
    for part in parts:
        own = list(_directions(part))
        _add_landings([each for each, _ in own], whole_number(part.get("technical_stops") or 0, "technical_stops"))
        legs += (each for each, _ in own)
        ends += (airports for _, airports in own)
    route = [segment for part in parts for segment in part["route"]]
    # Such a result may lack an id. Kiwi makes its own by joining those of the parts.
    name = offer.get("id") or "|".join(str(each["id"]) for each in offer["route"])
    money = {"price": offer["price"], "currency": _currency(offer, response)}
    return trip(legs, ends, id=name, **money, features=_fare(offer, parts, route))
