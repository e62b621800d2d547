"""`skydew forget`: removing users' searches and events from journals, also while the service runs, and from logs."""

import json
import re
import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from skydew.errors import InvalidValueError, SkydewError
from skydew.ranking.journal import joined_logs, recent, unwritten
from skydew.ranking.journal.folder import (
    FLUSH_SECONDS,
    LOCK_FILE,
    MIXED,
    OUTCOMES,
    locked,
    read_lines,
    remove_lines,
    segments,
    stream_of,
)
from skydew.ranking.journal.identities import hashed_id, secret_mark, stored_id
from skydew.ranking.journal.lines import EventLine, Heading, SearchHeading, SearchLine, read_heading

_ORDINAL = re.compile(r"#\d+$")


@dataclass
class Erased:
    """What `forget` removed, and what it could not check."""

    searches: int = 0
    events: int = 0
    unreadable: int = 0
    """Lines that a kill had cut short, and that held one of the ids."""
    unchecked: int = 0
    """Ids that are hashed with another secret, so that they may be these users' too."""
    logs: dict[Path, int] = field(default_factory=dict)
    """How many searches were removed from each joined log."""
    missing_logs: list[Path] = field(default_factory=list)
    """Joined logs that have been moved or deleted."""
    faults: list[str] = field(default_factory=list)
    """Why each of the other logs could not be rewritten."""


def _each_segment(folders: Sequence[Path]) -> Iterator[Path]:
    """Yield the mixed segments and only then list the others, since evicting a mixed one makes a file of outcomes."""
    for folder in folders:
        yield from (path for path in segments(folder) if stream_of(path) == MIXED)
        yield from (path for path in segments(folder) if stream_of(path) != MIXED)


def _heading_of(record: SearchLine | EventLine) -> Heading:
    if isinstance(record, EventLine):
        return record
    return SearchHeading(record.search_id, record.time, record.user, record.route_key)


class _Traces:
    """The lines that some users left in some journals."""

    def __init__(self, folders: Sequence[Path], users: Sequence[str], secret: str | None) -> None:
        self._ids = {*users, *(str(stored_id(user, key)) for user in users for key in (None, secret))}
        self._own_mark = secret_mark(hashed_id("", secret)) if secret else None
        self.unchecked: set[int] = set()
        """The hashes of the ids that another secret hashed."""
        self._rankings: dict[str, list[tuple[float, bool]]] = defaultdict(list)
        """For each of their search ids, when it was ranked and whether for one of them. Clients may reuse an id."""
        self._by_route_key: set[str] = set()
        """The ids of their searches that have no user."""
        for search in self._searches(folders):
            if self._is_one_of_them(search.person):
                self._rankings[str(search.search_id)].append((search.time, True))
                if search.route_key and not search.user:
                    self._by_route_key.add(str(search.search_id))
        # Other users' rankings under the same ids decide whose an event is.
        again = self._searches(folders) if self._rankings else ()
        for search in again:
            if search.person and search.person not in self._ids and str(search.search_id) in self._rankings:
                self._rankings[str(search.search_id)].append((search.time, False))
        for rankings in self._rankings.values():
            rankings.sort()
        names = (*self._ids, *self._rankings)
        self._spellings = {
            json.dumps(name, ensure_ascii=escaped)[1:-1].encode() for name in names for escaped in (True, False)
        }

    @staticmethod
    def _searches(folders: Sequence[Path]) -> Iterator[SearchHeading]:
        set_aside = (_heading_of(each.record) for folder in folders for each in unwritten.waiting(folder))
        yield from (each for each in set_aside if isinstance(each, SearchHeading))
        for segment in _each_segment(folders):
            if stream_of(segment) in (OUTCOMES, MIXED):
                yield from (each for each in map(read_heading, read_lines(segment)) if isinstance(each, SearchHeading))

    def _is_one_of_them(self, person: str | None) -> bool:
        """Tell whether an id is one of theirs, and note one of which that cannot be told."""
        if person in self._ids:
            return True
        if secret_mark(person or "") not in (None, self._own_mark):
            self.unchecked.add(hash(person))
        return False

    def last_ranked_for_them(self) -> list[str]:
        """List the search ids whose latest ranking was for one of these users."""
        return [search_id for search_id, rankings in self._rankings.items() if rankings[-1][1]]

    def is_their_line(self, line: bytes, heading: Heading | None) -> bool:
        if heading is None:
            return any(spelling in line for spelling in self._spellings)
        rankings = self._rankings.get(str(heading.search_id), [])
        if isinstance(heading, SearchHeading):
            # A request does not hold its route key.
            return heading.person in self._ids or (heading.time, True) in rankings
        if not rankings:
            return False
        # An event belongs to the last ranking before it.
        _, for_them = rankings[max(0, bisect_right(rankings, (heading.moment, True)) - 1)]
        return for_them

    def is_their_logged_search(self, search_id: str, user: str | None) -> bool:
        if user is None:
            return not self._by_route_key.isdisjoint((search_id, _ORDINAL.sub("", search_id)))
        return self._is_one_of_them(user)


def _erase_lines(segment: Path, traces: _Traces, erased: Erased) -> None:
    has_searches = stream_of(segment) in (OUTCOMES, MIXED)

    def counted(line: bytes) -> bool:
        heading = read_heading(line)
        if not traces.is_their_line(line, heading):
            return False
        if heading is None:
            erased.unreadable += 1
        elif isinstance(heading, EventLine):
            erased.events += 1
        elif has_searches:
            erased.searches += 1
        return True

    # The lock is taken for one file at a time, so that writers never wait long.
    if any(traces.is_their_line(line, read_heading(line)) for line in read_lines(segment)):
        with locked(segment.parent), suppress(FileNotFoundError):
            remove_lines(segment, counted)


def _erase_set_aside(folder: Path, traces: _Traces, erased: Erased) -> None:
    def counted(waiting: unwritten.Unwritten) -> bool:
        if not traces.is_their_line(b"", _heading_of(waiting.record)):
            return False
        if isinstance(waiting.record, EventLine):
            erased.events += 1
        elif OUTCOMES in waiting.lines:  # Otherwise it is counted in its segment.
            erased.searches += 1
        return True

    unwritten.remove(folder, counted)


def _erase_from_journals(folders: Sequence[Path], traces: _Traces, erased: Erased) -> None:
    for folder in folders:
        with locked(folder), recent.opened(folder) as searches:
            # Services drop late feedback on the searches that were written.
            for search_id in traces.last_ranked_for_them():
                searches.remember(search_id, recent.ERASED)
        _erase_set_aside(folder, traces, erased)
    for segment in _each_segment(folders):
        _erase_lines(segment, traces, erased)


def _erase_from_log(log: Path, traces: _Traces, erased: Erased) -> None:
    if not log.exists():
        erased.missing_logs.append(log)
        return
    try:
        erased.logs[log] = joined_logs.remove_searches(log, traces.is_their_logged_search)
    except (SkydewError, OSError) as error:
        erased.faults.append(str(error))


def forget(places: Sequence[Path], users: Sequence[str], secret: str | None = None) -> Erased:
    """Remove the searches that users have made until now. `secret` is the one that the service hashes ids with.

    Each place is a journal's folder or a joined log. The logs that were joined from those journals are found too.
    """
    if not all(users):
        raise InvalidValueError("a user's id cannot be empty")
    asked_at = time.time()
    # What waits in a service's memory reaches the disk meanwhile. It may be the journal's very first records.
    time.sleep(3 * FLUSH_SECONDS)
    logs = [place for place in places if place.is_file()]
    folders = [place for place in places if place not in logs]
    for folder in folders:
        if not (segments(folder) or (folder / LOCK_FILE).exists()):
            raise InvalidValueError(f"{folder} is no journal; name the folder of SKYDEW_JOURNAL, or a joined log")
    for folder in folders:
        with locked(folder), recent.opened(folder) as searches:
            # From now on, services drop the searches that a full or stuck disk has kept waiting.
            for user in users:
                searches.forget_user(str(stored_id(user, secret)), asked_at)
    traces = _Traces(folders, users, secret)
    erased = Erased()
    _erase_from_journals(folders, traces, erased)
    logs += [log for folder in folders for log in joined_logs.noted(folder)]
    for log in {log.resolve(): log for log in logs}.values():
        _erase_from_log(log, traces, erased)
    erased.unchecked = len(traces.unchecked)
    return erased
