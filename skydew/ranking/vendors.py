"""Flight APIs' responses as `/rank` candidates."""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from skydew.errors import InvalidValueError

Json = dict[str, Any]

_DURATION = re.compile(r"P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?")


def _minutes(duration: str | None) -> float | None:
    found = _DURATION.fullmatch(duration or "")
    if not found:
        return None
    return sum(float(part or 0) * unit for part, unit in zip(found.groups(), (1440, 60, 1, 1 / 60), strict=True))


def _present(**fields: Any) -> Json:
    return {name: value for name, value in fields.items() if value is not None}


def _leg(departure: str, arrival: str, minutes: float | None, carriers: Sequence[str | None]) -> Json:
    """`carriers` has one entry for each segment. The APIs' own stop counts are of technical stops."""
    codes = list(dict.fromkeys(filter(None, carriers)))
    carrier = codes[0] if len(codes) == 1 else codes or None
    return _present(
        departure=departure, arrival=arrival, duration_minutes=minutes or None, stops=len(carriers) - 1, carrier=carrier
    )


def _trip(legs: list[Json], **fields: Any) -> Json:
    if len(legs) > 2:
        raise ValueError("it has more than two legs, and only one-way and round trips can be ranked")
    return _present(**fields, outbound=legs[0], inbound=legs[1] if legs[1:] else None)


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
        return _trip(legs, id=name, origin=offer["origin"], destination=offer["destination"], **money)
    legs = []
    for itinerary in offer["itineraries"]:
        segments = itinerary["segments"]
        times = segments[0]["departure"]["at"], segments[-1]["arrival"]["at"]
        legs.append(_leg(*times, _minutes(itinerary.get("duration")), [s.get("carrierCode") for s in segments]))
    segments = offer["itineraries"][0]["segments"]
    origin, destination = segments[0]["departure"]["iataCode"], segments[-1]["arrival"]["iataCode"]
    return _trip(legs, id=str(offer["id"]), origin=origin, destination=destination, **money)


def _duffel(offer: Json, _response: Json) -> Json:
    legs = []
    for part in offer["slices"]:
        segments = part["segments"]
        carriers = [(segment.get("marketing_carrier") or {}).get("iata_code") for segment in segments]
        times = segments[0]["departing_at"], segments[-1]["arriving_at"]
        legs.append(_leg(*times, _minutes(part.get("duration")), carriers))
    places = {end: offer["slices"][0][end]["iata_code"] for end in ("origin", "destination")}
    return _trip(legs, id=offer["id"], **places, price=offer["total_amount"], currency=offer.get("total_currency"))


def _kiwi(offer: Json, response: Json) -> Json:
    legs = []
    for direction in (0, 1):
        if segments := [segment for segment in offer["route"] if segment.get("return", 0) == direction]:
            first, last = segments[0], segments[-1]
            took = datetime.fromisoformat(last["utc_arrival"]) - datetime.fromisoformat(first["utc_departure"])
            # Its local times end in a Z, though they are not UTC.
            times = first["local_departure"][:19], last["local_arrival"][:19]
            legs.append(_leg(*times, took.total_seconds() / 60, [segment.get("airline") for segment in segments]))
    same = [code for code, price in offer.get("conversion", {}).items() if price == offer["price"]]
    currency = response.get("currency") or (same[0] if len(same) == 1 else None)
    places = {"origin": offer["flyFrom"], "destination": offer["flyTo"]}
    return _trip(legs, id=offer["id"], **places, price=offer["price"], currency=currency)


_CONVERTERS: dict[str, Callable[[Json, Json], Json]] = {"amadeus": _amadeus, "duffel": _duffel, "kiwi": _kiwi}


def candidates_from(vendor: str, response: Mapping[str, Any] | Sequence[Any]) -> list[Json]:
    """The `candidates` of a request, from the parsed response of `amadeus`, `duffel` or `kiwi`."""
    convert = _CONVERTERS.get(vendor.lower())
    if not convert:
        raise InvalidValueError(f"the vendor must be one of {', '.join(_CONVERTERS)} (got {vendor!r})")
    whole = dict(response) if isinstance(response, Mapping) else {"data": response}
    offers = whole.get("data")
    if isinstance(offers, dict):
        offers = offers.get("offers", offers.get("flightOffers", [offers]))
    if not isinstance(offers, list | tuple):
        raise InvalidValueError(f"not a response of {vendor} with offers: it has no `data`")
    candidates = []
    for index, offer in enumerate(offers):
        try:
            candidates.append(convert(offer, whole))
        except (LookupError, TypeError, ValueError, AttributeError) as error:
            cause = f"it has no {error}" if isinstance(error, KeyError) else error
            raise InvalidValueError(f"data[{index}] cannot be read as an offer of {vendor}: {cause}") from error
    return candidates
