"""`POST /feedback`: what travellers did, taken for the journal."""

import asyncio
from concurrent.futures import Future

import msgspec

from skydew.ranking.journal import event_entries
from skydew.ranking.journal.lines import Entry, EventLine
from skydew.service.gauges import Gauges
from skydew.service.http.uploads import Upload
from skydew.service.monitoring.journal import STALL_SECONDS, Journal
from skydew.service.problems import RefusalError
from skydew.service.result import Result
from skydew.service.settings import variable

FEEDBACK_ROUTE = "/feedback"


class Accepted(msgspec.Struct):
    """Bookings and cancellations are on the journal's disk, and other events are queued for it."""

    accepted: int


def _changes_bookings(entry: Entry) -> bool:
    return isinstance(entry.record, EventLine) and entry.record.event in ("booking", "cancellation")


def _unwritable() -> RefusalError:
    return RefusalError("journal_unwritable", "the journal cannot be written; send these events again later")


async def _confirm(is_written: Future[bool]) -> None:
    # Unlike `wait_for`, this leaves the future to the journal's thread when the time is up.
    done, _ = await asyncio.wait([asyncio.wrap_future(is_written)], timeout=STALL_SECONDS)
    if not (done and is_written.result()):
        raise _unwritable()


async def take_feedback(upload: Upload, journal: Journal | None, gauges: Gauges) -> Result:
    """Queue a request's events. One bad event refuses all, so that the client can send them all again."""
    if journal is None:
        raise RefusalError("not_found", f"this service keeps no journal; set {variable('journal')} to a folder")
    upload.begin("max_feedback_bytes")
    events = event_entries(await upload.read())
    # All fronts write to one disk, so what one has met holds for the others.
    if journal.is_failing or gauges.journal_is_failing:
        raise _unwritable()
    # Bookings are few and precious, so their answer waits for the disk.
    is_written = Future[bool]() if any(map(_changes_bookings, events)) else None
    if events and not journal.add(events, is_written):
        raise RefusalError("overloaded", "the journal has no room for these events now; send them again")
    if is_written:
        await _confirm(is_written)
    return Result(msgspec.json.encode(Accepted(len(events))), status=202)
