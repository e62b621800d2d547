"""Duffel's offers."""

from skydew.ranking.vendors.trips import Json, Segment, fare, leg, minutes_of, trip, whole_number


def _segment(given: Json) -> Segment:
    carrier, operator = (
        (given.get(role) or {}).get("iata_code") for role in ("marketing_carrier", "operating_carrier")
    )
    return Segment(carrier, operator, len(given.get("stops") or ()))


def _checked_bags(seat: Json) -> int | None:
    if seat.get("baggages") is None:
        return None
    return sum(
        whole_number(bag["quantity"], "a bag's quantity") for bag in seat["baggages"] if bag["type"] == "checked"
    )


def _fare(offer: Json) -> Json | None:
    seats = [(segment.get("passengers") or [{}])[0] for part in offer["slices"] for segment in part["segments"]]
    return fare([seat.get("cabin_class") for seat in seats], list(map(_checked_bags, seats)), None)


def _ends(part: Json) -> tuple[str, str]:
    """Give a slice's two airports. The slice itself may name only their cities."""
    first, last = part["segments"][0], part["segments"][-1]
    origin, destination = first.get("origin") or part["origin"], last.get("destination") or part["destination"]
    return origin["iata_code"], destination["iata_code"]


def candidate(offer: Json, _response: Json) -> Json:
    """Convert one of Duffel's offers to a `/rank` candidate."""
    legs = []
    for part in offer["slices"]:
        segments = part["segments"]
        times = segments[0]["departing_at"], segments[-1]["arriving_at"]
        legs.append(leg(*times, minutes_of(part.get("duration")), list(map(_segment, segments))))
    ends = list(map(_ends, offer["slices"]))
    money = {"price": offer["total_amount"], "currency": offer.get("total_currency")}
    return trip(legs, ends, id=offer["id"], **money, features=_fare(offer))
