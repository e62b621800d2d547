"""`POST /feedback`: what travellers did, as lines for the journal."""

import time

import msgspec

from skydew.ranking.journal import Event, EventLine
from skydew.ranking.request import parse


class Accepted(msgspec.Struct):
    """The events are queued for the journal."""

    accepted: int


def feedback_lines(body: bytes) -> tuple[bytes, Accepted]:
    """One bad event refuses all, so that the client can send them all again."""
    given: Event | list[Event] = parse(body, Event | list[Event])  # type: ignore[arg-type]
    events, now = given if isinstance(given, list) else [given], time.time()
    lines = [EventLine(each.search_id, each.id, each.event, now) for each in events]
    return msgspec.json.Encoder().encode_lines(lines), Accepted(len(events))
