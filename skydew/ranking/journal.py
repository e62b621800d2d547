"""The journal's lines, and their joining into a search log."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from skydew.errors import InvalidValueError, SkydewError
from skydew.ranking.request import Id, Part, parse
from skydew.ranking.search_log import SERVED_SCORES, Search, Served

SEGMENTS = "journal-*.jsonl"
"""The journal's files. Each has one writer."""

_log = logging.getLogger(__name__)


class Event(Part):
    """What a traveller did with an offer of a ranked search."""

    search_id: Id
    id: Id
    event: Literal["impression", "click", "booking"]


class EventLine(Event, tag="event"):
    time: float


class SearchLine(msgspec.Struct, tag="search"):
    search_id: str | int
    time: float
    served: Served
    order: list[int]
    """Places in the request, as ranked; the first `top_k` were returned."""
    scores: list[float]
    """In that order."""
    request: msgspec.Raw


class _Whereabouts(NamedTuple):
    time: float
    path: Path
    offset: int


def segments(folder: Path) -> list[Path]:
    return sorted(folder.glob(SEGMENTS))


def _labelled(line: SearchLine, events: set[tuple[str, str]]) -> Search:
    """`events` are pairs of an offer's id and what happened to it."""
    request = parse(bytes(line.request), dict[str, object]) | {"search_id": line.search_id}
    request.pop("explain", None)
    search = parse(request, Search)
    search.served, search.candidates = line.served, [search.candidates[place] for place in line.order]
    impressed = any(event == "impression" for _, event in events)
    for position, (offer, score) in enumerate(zip(search.candidates, line.scores, strict=True), 1):
        name = str(offer.id)
        offer.booked = (name, "booking") in events
        offer.clicked = offer.booked or (name, "click") in events
        offer.position, offer.scores = position, {SERVED_SCORES: score}
        seen = (name, "impression") in events if impressed else position <= (search.top_k or position)
        offer.shown = None if seen or offer.clicked else False
    return search


class Joined:
    """A journal's searches in order of time, with their events. Memory holds the events and an index."""

    def __init__(self, folder: Path) -> None:
        self.counts: Counter[str] = Counter()
        self._rankings: dict[str, list[_Whereabouts]] = defaultdict(list)
        self._events: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._first_click: dict[str, float] = {}
        for path in segments(folder):
            # A running service may delete it at any time.
            with suppress(FileNotFoundError):
                self._index(path)
        if not self._rankings:
            raise InvalidValueError(f"{folder} holds no journalled search; name the folder of SKYDEW_JOURNAL")
        self.counts["repeated rankings"] = sum(len(each) - 1 for each in self._rankings.values())
        self.counts["events of no journalled offer"] = sum(map(len, self._events.values()))

    def _index(self, path: Path) -> None:
        decoder, offset = msgspec.json.Decoder(SearchLine | EventLine), 0
        with path.open("rb") as file:
            for text in file:
                try:
                    line = decoder.decode(text) if text.strip() else None
                except (msgspec.DecodeError, UnicodeError):
                    line = None
                    self.counts["unreadable lines"] += 1
                if isinstance(line, SearchLine):
                    self._rankings[str(line.search_id)].append(_Whereabouts(line.time, path, offset))
                elif isinstance(line, EventLine):
                    self._events[name := str(line.search_id)].add((str(line.id), line.event))
                    if line.event != "impression":
                        self._first_click[name] = min(line.time, self._first_click.get(name, line.time))
                offset += len(text)

    def _seen(self, name: str) -> _Whereabouts:
        """Of several rankings under one id, the last before the first click."""
        rankings = sorted(self._rankings[name])
        return max(
            (each for each in rankings if each.time <= self._first_click.get(name, each.time)), default=rankings[0]
        )

    def __iter__(self) -> Iterator[Search]:
        for found in sorted(map(self._seen, self._rankings)):
            try:
                with found.path.open("rb") as file:
                    file.seek(found.offset)
                    line = parse(file.readline(), SearchLine)
                search = _labelled(line, events := self._events.get(str(line.search_id), set()))
            except (FileNotFoundError, SkydewError, IndexError):
                self.counts["unreadable lines"] += 1
                continue
            ids = {str(each.id) for each in search.candidates}
            self.counts["events of no journalled offer"] -= sum(name in ids for name, _ in events)
            yield search
        if skipped := [f"{what}: {count:,}" for what, count in self.counts.items() if count]:
            _log.warning("Left out of the join: %s", "; ".join(skipped))
