"""Flight APIs' responses as `/rank` candidates."""

import logging
import re
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, cast

from skydew.errors import InvalidValueError

Json = dict[str, Any]

_log = logging.getLogger(__name__)
_DURATION = re.compile(r"P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?")
_ERROR_KEYS = ("errors", "error", "fault", "faultstring", "param", "title", "detail", "message", "error_description")
_KIWI_OLDER_NAMES = {
    "local_departure": "dTime",
    "local_arrival": "aTime",
    "utc_departure": "dTimeUTC",
    "utc_arrival": "aTimeUTC",
}
_KIWI_CABINS = {"M": "economy", "W": "premium_economy", "C": "business", "F": "first"}
_KIWI_SELF_TRANSFER = ("vi_connection", "bags_recheck_required")


def _minutes(duration: str | None) -> float | None:
    found = _DURATION.fullmatch(duration or "")
    if not found:
        return None
    return sum(float(part or 0) * unit for part, unit in zip(found.groups(), (1440, 60, 1, 1 / 60), strict=True))


def _count(value: Any, name: str) -> int:
    """A whole number, which may come as text."""
    if not str(value).strip().removesuffix(".0").isdecimal():
        raise ValueError(f"{name} is {value!r:.40}, which is no whole number")
    return int(float(value))


def _present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _leg(departure: str, arrival: str, minutes: float | None, carriers: Sequence[str | None]) -> Json:
    """`carriers` has one entry for each segment. The APIs' own stop counts are of technical stops."""
    codes = list(dict.fromkeys(filter(None, carriers)))
    carrier = codes[0] if len(codes) == 1 else codes or None
    return _present(
        departure=departure, arrival=arrival, duration_minutes=minutes or None, stops=len(carriers) - 1, carrier=carrier
    )


def _fare(cabins: Sequence[str | None], bags: Sequence[int | None], self_transfer: bool | None) -> Json | None:
    """From each segment's. The cabin and the bags are those that hold for the whole trip."""
    named = {cabin.lower() for cabin in cabins if cabin}
    fewest = min(cast(Sequence[int], bags)) if bags and None not in bags else None
    cabin = "mixed" if len(named) > 1 else next(iter(named), None)
    return _present(cabin=cabin, checked_bags=fewest, self_transfer=self_transfer) or None


def _trip(legs: list[Json], ends: list[tuple[str, str]], **fields: Any) -> Json:
    """`ends` are each leg's airports. The way back names its own where they are not those of the way out."""
    if len(legs) > 2:
        raise ValueError("it has more than two legs, and only one-way and round trips can be ranked")
    origin, destination = ends[0]
    if legs[1:] and ends[1] != (destination, origin):
        legs[1] |= _present(origin=ends[1][0], destination=ends[1][1])
    trip = {"origin": origin, "destination": destination, "outbound": legs[0], "inbound": legs[1] if legs[1:] else None}
    return _present(**fields, **trip)


def _amadeus_fare(offer: Json) -> Json | None:
    details = (offer.get("travelerPricings") or [{}])[0].get("fareDetailsBySegment") or []
    allowed = (each.get("includedCheckedBags") for each in details)
    # An allowance by weight is at least one bag.
    stated = [each.get("quantity", int(bool(each.get("weight")))) if each else None for each in allowed]
    bags = [None if each is None else _count(each, "a bag's quantity") for each in stated]
    return _fare([each.get("cabin") for each in details], bags, None)


def _amadeus(offer: Json, response: Json) -> Json:
    price = offer["price"]
    money = {
        "price": price.get("grandTotal") or price["total"],
        "currency": price.get("currency") or response.get("meta", {}).get("currency"),
    }
    if "itineraries" not in offer:
        # Inspiration and cheapest-date results have no id and no times.
        dates = [offer["departureDate"], *filter(None, [offer.get("returnDate")])]
        name = "-".join([offer["origin"], offer["destination"], *dates])
        legs = [{"departure": day} for day in dates]
        there = offer["origin"], offer["destination"]
        return _trip(legs, [there, there[::-1]], id=name, **money)
    legs, ends = [], []
    for itinerary in offer["itineraries"]:
        segments = itinerary["segments"]
        times = segments[0]["departure"]["at"], segments[-1]["arrival"]["at"]
        legs.append(_leg(*times, _minutes(itinerary.get("duration")), [s.get("carrierCode") for s in segments]))
        ends.append((segments[0]["departure"]["iataCode"], segments[-1]["arrival"]["iataCode"]))
    return _trip(legs, ends, id=str(offer["id"]), **money, features=_amadeus_fare(offer))


def _duffel_fare(offer: Json) -> Json | None:
    seats = [(segment.get("passengers") or [{}])[0] for part in offer["slices"] for segment in part["segments"]]
    bags = [
        sum(_count(bag["quantity"], "a bag's quantity") for bag in seat["baggages"] if bag["type"] == "checked")
        if seat.get("baggages") is not None
        else None
        for seat in seats
    ]
    return _fare([seat.get("cabin_class") for seat in seats], bags, None)


def _duffel(offer: Json, _response: Json) -> Json:
    legs = []
    for part in offer["slices"]:
        segments = part["segments"]
        carriers = [(segment.get("marketing_carrier") or {}).get("iata_code") for segment in segments]
        times = segments[0]["departing_at"], segments[-1]["arriving_at"]
        legs.append(_leg(*times, _minutes(part.get("duration")), carriers))
    ends = [(part["origin"]["iata_code"], part["destination"]["iata_code"]) for part in offer["slices"]]
    money = {"price": offer["total_amount"], "currency": offer.get("total_currency")}
    return _trip(legs, ends, id=offer["id"], **money, features=_duffel_fare(offer))


def _kiwi_time(segment: Json, name: str) -> datetime:
    """Its local times pose as UTC: with a Z, or in its older format as Unix times."""
    if name not in segment and (older := _KIWI_OLDER_NAMES[name]) in segment:
        return datetime.fromtimestamp(float(segment[older]), UTC).replace(tzinfo=None)
    return datetime.fromisoformat(segment[name][:19])


def _kiwi_fare(offer: Json) -> Json | None:
    route, prices = offer["route"], offer.get("bags_price")
    flags = [offer.get("virtual_interlining"), *(each.get(key) for each in route for key in _KIWI_SELF_TRANSFER)]
    stated = [flag for flag in flags if flag is not None]
    free = (
        None
        if prices is None
        else max((int(count) for count, price in prices.items() if price is not None and not float(price)), default=0)
    )
    cabins = [_KIWI_CABINS.get(each.get("fare_category")) for each in route]
    return _fare(cabins, [free], any(stated) if stated else None)


def _kiwi(offer: Json, response: Json) -> Json:
    legs, ends = [], [(offer["flyFrom"], offer["flyTo"])]
    for direction in (0, 1):
        if segments := [segment for segment in offer["route"] if int(segment.get("return") or 0) == direction]:
            first, last = segments[0], segments[-1]
            took = _kiwi_time(last, "utc_arrival") - _kiwi_time(first, "utc_departure")
            times = _kiwi_time(first, "local_departure").isoformat(), _kiwi_time(last, "local_arrival").isoformat()
            legs.append(_leg(*times, took.total_seconds() / 60, [segment.get("airline") for segment in segments]))
            if direction:
                ends.append((first.get("flyFrom", offer["flyTo"]), last.get("flyTo", offer["flyFrom"])))
    same = [code for code, price in offer.get("conversion", {}).items() if price == offer["price"]]
    currency = response.get("currency") or (same[0] if len(same) == 1 else None)
    return _trip(legs, ends, id=offer["id"], price=offer["price"], currency=currency, features=_kiwi_fare(offer))


def _reason(error: Any) -> str:
    """The words of an error reply, however its vendor nests them."""
    if isinstance(error, list):
        return "; ".join(filter(None, map(_reason, error[:3])))
    if isinstance(error, dict):
        return ": ".join(filter(None, (_reason(error.get(key)) for key in _ERROR_KEYS)))
    return error if isinstance(error, str) else ""


_CONVERTERS: dict[str, Callable[[Json, Json], Json]] = {"amadeus": _amadeus, "duffel": _duffel, "kiwi": _kiwi}


def _has_further_pages(response: Json) -> bool:
    """Duffel gives a cursor to the next page, and Amadeus a link."""
    meta = response.get("meta")
    links = meta.get("links") if isinstance(meta, dict) else None
    return bool((isinstance(meta, dict) and meta.get("after")) or (isinstance(links, dict) and links.get("next")))


def _is_pages(response: object) -> bool:
    return isinstance(response, list | tuple) and any(isinstance(each, Mapping) and "data" in each for each in response)


def candidates_from(vendor: str, response: Mapping[str, Any] | Sequence[Any]) -> list[Json]:
    """The `candidates` of a request, from the parsed response of `amadeus`, `duffel` or `kiwi`, or a list of pages.

    If the response says that more pages follow, a warning is logged.
    """
    if vendor.lower() not in _CONVERTERS:
        raise InvalidValueError(f"the vendor must be one of {', '.join(_CONVERTERS)} (got {vendor!r})")
    given = response if _is_pages(response) else [response]
    pages = [dict(page) if isinstance(page, Mapping) else {"data": page} for page in given]
    candidates = [candidate for page in pages for candidate in _page_candidates(vendor, page)]
    if _has_further_pages(pages[-1]):
        advice = "fetch the rest, and give all the responses as one list"
        _log.warning("warning: %s has further pages after these %d offers; %s", vendor, len(candidates), advice)
    return candidates


def _page_candidates(vendor: str, whole: Json) -> list[Json]:
    convert = _CONVERTERS[vendor.lower()]
    offers = whole.get("data")
    if not offers and (reason := _reason(whole)):
        raise InvalidValueError(f"{vendor} answered with an error: {reason!r:.400}")
    if isinstance(offers, dict):
        offers = offers.get("offers", offers.get("flightOffers", [offers]))
    if not isinstance(offers, list | tuple):
        raise InvalidValueError(f"not a response of {vendor} with offers: it has no `data`")
    candidates = []
    for index, offer in enumerate(offers):
        try:
            candidates.append(convert(offer, whole))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InvalidValueError(f"data[{index}] cannot be read as an offer of {vendor}: {cause}") from error
    return candidates
