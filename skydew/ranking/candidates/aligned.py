"""A long list of offers, read from its JSON straight into columns.

Making an object for each offer and each value is the largest part of a ranking. But a program often spells all its
offers alike: the same keys in the same order, with codes and times of one width. Such a list is *aligned*, and a field
can be cut out of all its rows at once.

This reader refuses nothing. It checks that the first offer is valid, that every row is laid out as that one is, and
that msgspec accepts every free value. Any other request is left to `parse`, which words the errors.
"""

import re
import secrets
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from skydew.errors import SkydewError
from skydew.ranking.candidates.layout import FreeField, Layout, NotAlignedError, layout_of
from skydew.ranking.candidates.table import CandidateTable, Written, by_id
from skydew.ranking.columns import Indices
from skydew.ranking.request import Candidate, RankRequest, parse

# Objects are quicker for a shorter list.
_FEWEST_BYTES = 40_000
_LONGEST_OFFER = 4000
_LONGEST_VALUE = 250
# By how many bytes a free value may be longer than the first offer's.
_SLACK = 20

_LIST_START = re.compile(rb'"candidates"\s*+:\s*+\[\s*+')
_OFFER = re.compile(rb"(\{(?:[^{}]++|\{[^{}]*+\})*+\})(\s*+,\s*+)")
# It stands in for the offers while the rest of a request is parsed. No request can guess its id.
_STAND_IN = Candidate(secrets.token_hex(16))
_STAND_IN_JSON = msgspec.json.encode(_STAND_IN)
# A string cannot hold a line break, so none can reach from one row's value into the next.
_COMMA = b",\n"
# Row `i` marks the places from `i` on.
_FROM = ~np.tri(_LONGEST_VALUE + len(_COMMA), k=-1, dtype=np.bool_)


class TabledRequest(NamedTuple):
    """A checked request whose candidates are a table already, in the order of their ids."""

    rest: RankRequest
    """The request's other fields."""
    candidates: CandidateTable


@lru_cache(maxsize=1024)
def _bytes_type(length: int) -> np.dtype[Any]:
    """Give NumPy's type for so many bytes, which takes longer to make than a cut does."""
    return np.dtype(f"S{length}")


def _cut(text: bytes, starts: Indices, length: int) -> NDArray[np.uint8]:
    """Copy the bytes at each start, as [starts, length]."""
    windows: NDArray[Any] = np.ndarray(len(text) - length, _bytes_type(length), text, 0, (1,))
    return np.ndarray((len(starts), length), np.uint8, windows[starts])


def _free_values(text: bytes, starts: Indices, lengths: Indices, field: FreeField) -> list[Any]:
    """Check and decode one value of each row, by making a JSON list of them."""
    width = int(np.maximum.reduce(lengths)) + len(_COMMA)
    cells = _cut(text, starts, width)
    np.putmask(cells, _FROM[:width, :width].take(lengths, axis=0), ord(" "))
    cells[:-1, -2], cells[:-1, -1] = _COMMA
    values = field.decode(b"[%b]" % cells.tobytes())
    if len(values) != len(starts):
        raise NotAlignedError
    return values


def _fixed_values(text: bytes, run_starts: list[Indices], layout: Layout) -> dict[str, Written]:
    """Check the runs of every row, and give their fields."""
    runs = [_cut(text, starts, length) for starts, length in zip(run_starts, layout.run_lengths, strict=True)]
    rows = np.concatenate(runs, axis=1)
    if np.count_nonzero((np.minimum.reduce(rows) < layout.lowest) | (np.maximum.reduce(rows) > layout.highest)):
        raise NotAlignedError
    fields: dict[str, Written] = {}
    for name, places in layout.fixed.items():
        if name.endswith("stops"):
            fields[name] = rows[:, places.start] - float(ord("0"))
        else:
            texts = _bytes_type(places.stop - places.start)
            fields[name] = np.ndarray(len(rows), texts, rows, places.start, rows.strides[:1])
    return fields


def _table(offers: memoryview, first: bytes, separator: bytes) -> CandidateTable:
    """Read a list of offers, of which `first` is known to be valid."""
    layout, free_lengths = layout_of(first, separator)
    if max(free_lengths) + _SLACK > _LONGEST_VALUE:
        raise NotAlignedError
    # Every row then ends as the first does, and no cut can pass the end.
    padding = bytes(len(first) + len(separator) + len(free_lengths) * _SLACK + _LONGEST_VALUE)
    text = b"".join([offers, separator, b"{", padding])
    bounds = (np.frombuffer(text, np.uint8) == ord("{")).nonzero()[0][:: first.count(b"{")]
    end = len(offers) + len(separator)
    if bounds[-1] != end or (len(bounds) - 1) * len(layout.lowest) > end:
        raise NotAlignedError

    # Walk along all the rows at once: over a run, and then to the byte that ends a free value.
    run_starts, free = [bounds[:-1]], {}
    for run_length, field, usual_length in zip(layout.run_lengths, layout.free, free_lengths, strict=False):
        starts = run_starts[-1] + run_length
        lengths = (_cut(text, starts, usual_length + _SLACK) == field.end).argmax(axis=1)
        free[field.name] = starts, lengths, field
        run_starts.append(starts + lengths)
    if (run_starts[-1] + layout.run_lengths[-1]).tobytes() != bounds[1:].tobytes():
        raise NotAlignedError

    ids, numbers = by_id(_free_values(text, *free.pop("id")))
    order = np.fromiter(numbers, np.intp, len(numbers))
    fields = _fixed_values(text, [starts[order] for starts in run_starts], layout)
    fields["id"] = ids
    for name, (starts, lengths, field) in free.items():
        fields[name] = _free_values(text, starts[order], lengths[order], field)
    return CandidateTable(fields, numbers)


def _read(body: bytes, start: int) -> TabledRequest:
    """Read a request whose first offer begins at `start`."""
    # An aligned offer holds no list, so the first bracket ends them all.
    end = body.rfind(b"}", start, body.find(b"]", start)) + 1
    if end - start < _FEWEST_BYTES or not (found := _OFFER.match(body, start, start + _LONGEST_OFFER)):
        raise NotAlignedError
    first, separator = found.groups()
    parse(first, Candidate)
    table = _table(memoryview(body)[start:end], first, separator)
    rest = parse(body[:start] + _STAND_IN_JSON + body[end:], RankRequest)
    if rest.candidates != [_STAND_IN]:
        raise NotAlignedError
    rest.candidates = []
    return TabledRequest(rest, table)


def read_aligned(body: bytes) -> TabledRequest | None:
    """Read a valid request whose candidates are aligned. Give None for any other."""
    if len(body) < _FEWEST_BYTES or not (list_start := _LIST_START.search(body)):
        return None
    try:
        return _read(body, list_start.end())
    except (NotAlignedError, SkydewError, msgspec.DecodeError, UnicodeError, RecursionError):
        return None
