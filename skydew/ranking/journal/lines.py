"""The journal's three kinds of line: a search, its request, and an event."""

import codecs
import time
from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from msgspec import Meta

from skydew.ranking.journal.identities import hashed_id, stored_id
from skydew.ranking.period import unix_time
from skydew.ranking.ranker import Ranking
from skydew.ranking.request import Id, SearchKind, StrictStruct, parse
from skydew.ranking.search_log import Served

EventName = Literal["impression", "click", "booking", "cancellation"]
_UnixTime = Annotated[float, Meta(ge=0, le=1e14)]
# As seconds, this would be in the year 5138, and as milliseconds it is in 1973.
_MILLISECONDS_FROM = 1e11


class Event(StrictStruct):
    """What a traveller did with an offer of a ranked search. A cancellation takes one booking back."""

    search_id: Id
    id: Id
    event: EventName
    value: Annotated[float, Meta(ge=0, le=1e15, description="What a click or a booking is worth to you.")] | None = None
    event_id: Annotated[Id | None, Meta(description="Tells a second booking from a repeat of the first.")] = None
    time: Annotated[
        datetime | _UnixTime | None, Meta(description="When it happened: ISO 8601, or Unix seconds or milliseconds.")
    ] = None


class EventLine(msgspec.Struct, tag="event", omit_defaults=True, gc=False):
    """An event as the journal keeps it. Ids are written as text, so that each column has one type."""

    search_id: str | int
    id: str | int
    event: EventName
    time: float
    """The Unix time at which it arrived."""
    value: float | None = None
    event_id: str | None = None
    happened: float | None = None
    """The Unix time that the client stated."""

    @property
    def moment(self) -> float:
        """Give the time by which it is matched with a ranking. No event happens after it arrives."""
        return self.time if self.happened is None else min(self.happened, self.time)

    @property
    def identity(self) -> str | float | None:
        """Give what tells it from another event of its name and offer, if anything does."""
        return self.event_id or self.happened


class SearchLine(msgspec.Struct, tag="search", omit_defaults=True, gc=False):
    """The small record of one ranking, which is all that an experiment needs."""

    search_id: str
    time: float
    kind: SearchKind
    model: str
    version: str
    user: str | None = None
    route_key: str | None = None
    shares: dict[str, float] | None = None
    salt: str | None = None


class RequestLine(msgspec.Struct, tag="search", omit_defaults=True):
    """A ranking's request and order. Its id and time are those of its `SearchLine`."""

    search_id: str | int
    time: float
    served: Served
    order: list[int]
    """The candidates' indices in the request, as they were ranked. The first `top_k` were returned."""
    scores: list[float]
    """The model's scores in that order, without boosts."""
    request: msgspec.Raw
    place_groups: dict[str, list[str]] | None = None
    """What the groups that the query names meant at the time."""


class Entry(NamedTuple):
    """A search or an event, on its way to the journal's files."""

    record: SearchLine | EventLine
    outcome: bytes = b""
    """Its line for the outcomes."""
    request: bytes = b""
    """Its line for the requests."""


class _User(msgspec.Struct):
    id: str | int | None = None


class Asker(msgspec.Struct):
    """A request or a logged search, of which only the user's id is read."""

    user: _User | None = None

    @property
    def user_id(self) -> str | None:
        return None if self.user is None or self.user.id in (None, "") else str(self.user.id)


class SearchHeading(msgspec.Struct, tag="search"):
    """When a `SearchLine` or a `RequestLine` was ranked, and for whom. It is much quicker to read than the offers."""

    search_id: str | int
    time: float
    user: str | None = None
    route_key: str | None = None
    request: Asker | None = None

    @property
    def person(self) -> str | None:
        """Give the id by which it is erased: its user's, or else its route key."""
        return self.request.user_id if self.request else self.user or self.route_key


Heading = SearchHeading | EventLine
_HEADINGS: msgspec.json.Decoder[Heading] = msgspec.json.Decoder(Heading)
_ENCODER = msgspec.json.Encoder()


def read_heading(line: bytes) -> Heading | None:
    """Read a line without its offers. Give None for one that cannot be read, such as the half that a kill leaves."""
    try:
        return _HEADINGS.decode(line)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None


def as_line(record: object) -> bytes:
    """Encode a record as a line of JSON."""
    return _ENCODER.encode_lines([record])


def _now() -> float:
    # Further digits would only take room.
    return round(time.time(), 6)


def _with_hashed_user(body: bytes, user_id: str, secret: str) -> bytes:
    fields: dict[str, Any] = msgspec.json.decode(body, type=dict[str, msgspec.Raw])
    user = msgspec.json.decode(fields["user"], type=dict[str, msgspec.Raw])
    return msgspec.json.encode(fields | {"user": user | {"id": hashed_id(user_id, secret)}})


def search_entry(
    ranking: Ranking,
    body: bytes,
    served: Served,
    secret: str | None = None,
    route_key: str | None = None,
    salt: str | None = None,
) -> Entry | None:
    """Encode a ranked search, unless it has no offers or opted out. `body` is its request."""
    scored = ranking.scored
    if scored is None or not ranking.may_be_journalled:
        return None
    search_id = ranking.answer.search_id
    search = SearchLine(
        str(search_id),
        _now(),
        ranking.kind,
        served.model,
        served.version,
        user=stored_id(scored.shortlist.user.id, secret),
        route_key=stored_id(route_key, secret),
        shares=served.shares,
        salt=salt or None,
    )
    body = body.removeprefix(codecs.BOM_UTF8)
    if secret and search.user:
        body = _with_hashed_user(body, str(scored.shortlist.user.id), secret)
    # JSON has line breaks only between its values.
    request = msgspec.Raw(body.replace(b"\n", b" ").replace(b"\r", b" "))
    places = list(map(scored.shortlist.table.numbers.__getitem__, ranking.order.tolist()))
    scores = scored.scores[ranking.order].tolist()
    line = RequestLine(search_id, search.time, served, places, scores, request, ranking.place_groups)
    return Entry(search, as_line(search), as_line(line))


def _stated_time(given: datetime | float | None) -> float | None:
    """Give a time in Unix seconds. A client whose field is unset may send 0, or the year 1, which state nothing."""
    seconds = unix_time(given) if isinstance(given, datetime) else given
    if seconds is None or seconds <= 0:
        return None
    return seconds / 1000 if seconds >= _MILLISECONDS_FROM else seconds


def _event_entry(event: Event, now: float) -> Entry:
    event_id = None if event.event_id in (None, "") else str(event.event_id)
    happened = _stated_time(event.time)
    record = EventLine(str(event.search_id), str(event.id), event.event, now, event.value, event_id, happened)
    # Impressions are many, and say nothing without the offers.
    return Entry(record, request=as_line(record)) if event.event == "impression" else Entry(record, as_line(record))


def event_entries(body: bytes) -> list[Entry]:
    """Read a body of feedback. One bad event refuses all, so that all can be sent again."""
    given: Event | list[Event] = parse(body, Event | list[Event])  # type: ignore[arg-type]
    now = _now()
    return [_event_entry(event, now) for event in (given if isinstance(given, list) else [given])]
