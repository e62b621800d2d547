"""Flight APIs' responses as `/rank` candidates."""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from skydew.answers import Notice
from skydew.errors import InvalidValueError
from skydew.ranking.candidates.offers import listing
from skydew.ranking.places.gazetteer import place, tidy
from skydew.ranking.vendors import amadeus, duffel, kiwi
from skydew.ranking.vendors.trips import Json, MultiCityError, whole_number

Response = Mapping[str, Any] | Sequence[Any]

_log = logging.getLogger(__name__)
_ERROR_KEYS = ("errors", "error", "fault", "faultstring", "param", "title", "detail", "message", "error_description")
_CONVERTERS: dict[str, Callable[[Json, Json], Json]] = {
    "amadeus": amadeus.candidate,
    "duffel": duffel.candidate,
    "kiwi": kiwi.candidate,
}
# Amadeus and Duffel mark so an offer that is sold together with one for the other direction.
_HALF_JOURNEY_FLAGS = ("oneWay", "partial")


class _Offer(NamedTuple):
    reply: int
    """The number of the reply that held it, from 1."""
    id: str
    candidate: Json | None
    """This is None for a multi-city offer."""
    may_be_half: bool = False


def _reason(error: Any) -> str:
    """Collect the words of an error reply, however its vendor nests them."""
    if isinstance(error, list):
        return "; ".join(filter(None, map(_reason, error[:3])))
    if isinstance(error, dict):
        return ": ".join(filter(None, (_reason(error.get(key)) for key in _ERROR_KEYS)))
    return error if isinstance(error, str) else ""


def _replies(response: Response) -> list[Json]:
    """Split a response into its replies. A bare list of offers, as Kiwi's multi-city search gives, is one reply."""
    is_several = isinstance(response, list | tuple) and any(
        isinstance(each, list | tuple) or (isinstance(each, Mapping) and "data" in each) for each in response
    )
    replies = response if is_several else [response]
    return [dict(each) if isinstance(each, Mapping) else {"data": each} for each in replies]


def _listed(vendor: str, reply: Json) -> Sequence[Any]:
    """Find a reply's offers."""
    data = reply.get("data")
    if not data and (reason := _reason(reply)):
        raise InvalidValueError(f"{vendor} answered with an error: {reason!r:.400}")
    if isinstance(data, dict) and "remaining_batches" in data:
        data = data.get("offers") or []
    elif isinstance(data, dict):
        data = data.get("offers", data.get("flightOffers", [data]))
    if not isinstance(data, list | tuple):
        raise InvalidValueError(f"not a response of {vendor} with offers: it has no `data`")
    return data


def _offers(vendor: str, replies: list[Json]) -> Iterator[_Offer]:
    convert = _CONVERTERS[vendor.lower()]
    for number, reply in enumerate(replies, 1):
        for index, offer in enumerate(_listed(vendor, reply)):
            where = f"data[{index}]" + (f" of reply {number}" if len(replies) > 1 else "")
            try:
                candidate = convert(offer, reply)
            except MultiCityError as error:
                yield _Offer(number, str(error), None)
            except (LookupError, TypeError, ValueError, AttributeError, OverflowError) as error:
                cause = f"it has no {error}" if isinstance(error, KeyError) else error
                raise InvalidValueError(f"{where} cannot be read as an offer of {vendor}: {cause}") from error
            else:
                is_flagged = any(str(offer.get(flag)).lower() in ("true", "1") for flag in _HALF_JOURNEY_FLAGS)
                yield _Offer(number, str(candidate["id"]), candidate, is_flagged and "inbound" not in candidate)


def _told_apart(offers: list[_Offer]) -> list[_Offer]:
    """Keep once an offer that several replies repeat. If other offers share an id, number all by their replies."""
    by_id: dict[str, list[_Offer]] = {}
    kept = []
    for offer in offers:
        namesakes = by_id.setdefault(offer.id, [])
        if not any(each.reply != offer.reply and each.candidate == offer.candidate for each in namesakes):
            namesakes.append(offer)
            kept.append(offer)
    if all(each[0].reply == each[-1].reply for each in by_id.values()):
        return kept
    renamed = (offer._replace(id=f"{offer.reply}-{offer.id}") for offer in kept)
    return [offer._replace(candidate=offer.candidate and offer.candidate | {"id": offer.id}) for offer in renamed]


def _has_half_journeys(offers: list[_Offer]) -> bool:
    """Tell whether the flagged offers answer a search for several legs. In one for one-way trips, they are whole."""
    if any(offer.candidate is None or "inbound" in offer.candidate for offer in offers):
        return True
    routes = {
        (offer.reply, *(place(tidy(str(offer.candidate.get(end)))).city for end in ("origin", "destination")))
        for offer in offers
        if offer.candidate and offer.may_be_half
    }
    return any((reply, end, start) in routes for reply, start, end in routes)


def _has_further_pages(reply: Json) -> bool:
    """Tell whether another page follows a reply. Duffel gives a cursor to it, and Amadeus a link."""
    meta = reply.get("meta")
    links = meta.get("links") if isinstance(meta, dict) else None
    return bool((isinstance(meta, dict) and meta.get("after")) or (isinstance(links, dict) and links.get("next")))


def _has_further_batches(replies: list[Json]) -> bool:
    """Tell whether one of Duffel's batch requests has no reply that says that it is finished."""
    batches = [data for reply in replies if isinstance(data := reply.get("data"), dict)]
    try:
        counts = [
            (str(each.get("id")), whole_number(each.get("remaining_batches") or 0, "remaining_batches"))
            for each in batches
        ]
    except ValueError as error:
        raise InvalidValueError(str(error)) from error
    started = {request for request, _ in counts}
    finished = {request for request, left in counts if not left}
    return started != finished


def read_response(vendor: str, response: Response) -> tuple[list[Json], list[Notice]]:
    """Give a response's candidates, and warnings of the offers that are not among them. The warnings are logged too."""
    if vendor.lower() not in _CONVERTERS:
        raise InvalidValueError(f"the vendor must be one of {', '.join(_CONVERTERS)} (got {vendor!r})")
    replies = _replies(response)
    offers = _told_apart(list(_offers(vendor, replies)))
    has_halves = _has_half_journeys(offers)
    candidates = [offer.candidate for offer in offers if offer.candidate and not (has_halves and offer.may_be_half)]

    warnings = []
    if multi_city := [offer.id for offer in offers if offer.candidate is None]:
        cause = "an offer with more than two legs is neither a one-way nor a round trip"
        warnings.append(Notice("multi_city", f"left out {listing(multi_city)}: {cause}"))
    if halves := [offer.id for offer in offers if has_halves and offer.may_be_half]:
        cause = "half of a journey cannot be compared with a round trip; pair the halves, or rank each direction alone"
        warnings.append(Notice("half_journey", f"left out {listing(halves)}: {cause}"))
    if warnings and not candidates:
        raise InvalidValueError(f"no offer can be ranked; {'; '.join(each.message for each in warnings)}")
    for parts, follow in (("pages", _has_further_pages(replies[-1])), ("batches", _has_further_batches(replies))):
        if follow:
            advice = "fetch the rest, and give all the responses as one list"
            message = f"{vendor} has further {parts} after these {len(candidates)} offers; {advice}"
            warnings.append(Notice("incomplete_response", message))
    for warning in warnings:
        _log.warning("warning: %s", warning.message)
    return candidates, warnings


def candidates_from(vendor: str, response: Response) -> list[Json]:
    """Give a request's `candidates`, from the parsed response of `amadeus`, `duffel` or `kiwi`, or a list of them.

    A warning is logged if more offers follow, or if some cannot be ranked and are left out.
    """
    return read_response(vendor, response)[0]
