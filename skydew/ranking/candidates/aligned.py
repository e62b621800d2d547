"""A long list of offers, read from its JSON straight into columns.

A program that writes many offers usually spells them all alike: the same keys in the same order, with codes and times
of one width. Such a list is *aligned*. Its rows differ in length only by a few *free* values, such as the id and the
price, and between those lie *runs* of text of a fixed length. So a field can be cut out of all the rows at once, which
takes half the time of making objects for them.

This reader refuses nothing, and has no rules of its own. msgspec checks the first offer and the free values against
the request's types, and the other rows must be spelt as the first is. Any other request is left to `parse`.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from skydew.errors import SkydewError
from skydew.ranking.candidates.table import CandidateTable, Written, by_id
from skydew.ranking.columns import Indices, picked
from skydew.ranking.request import Candidate, Leg, RankRequest, parse

# Objects are quicker for a list of under about 100 offers.
_FEWEST_BYTES = 25_000
_LONGEST_ROW, _LONGEST_VALUE = 2000, 100
# By how many bytes a free value may be longer than the first row's.
_SLACK = 20

_FREE_TYPES = {
    "id": Candidate.__annotations__["id"],
    "price": Candidate.__annotations__["price"],
    "duration_minutes": Leg.__annotations__["duration_minutes"],
}
_DECODERS = {name: msgspec.json.Decoder(list[kind]) for name, kind in _FREE_TYPES.items()}  # type: ignore[valid-type]

_LIST = re.compile(rb'"candidates"\s*+:\s*+\[\s*+')
_ROW = re.compile(rb"(\{(?:[^{}]++|\{[^{}]*+\})*+\})\s*+,\s*+")
_FREE_VALUE = re.compile(rb'("(?:%b)"\s*+:\s*+)([^,}\s]++)' % "|".join(_FREE_TYPES).encode())
_MEMBER = re.compile(rb'[\s,{]*+(?:"(?P<key>\w+)"\s*:\s*(?P<value>\{|"[ #-Z]+"|0(?=[\s,}])|null|\Z)|(?P<end>\})|\Z)')
# Of two keys the later counts, and it may be spelt with escapes.
_LATER_LIST = re.compile(rb"candidates|\\u00[67]")
_ONE_SPELLING = bytes.maketrans(b"123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ", b"0" * 9 + b"A" * 26)
# Row `i` marks the places from `i` on.
_FROM = ~np.tri(_LONGEST_VALUE + _SLACK, k=-1, dtype=np.bool_)


class TabledRequest(NamedTuple):
    """A checked request whose candidates are a table already, in the order of their ids."""

    rest: RankRequest
    """The request's other fields."""
    candidates: CandidateTable


class _NotAlignedError(Exception):
    """The request is left to `parse`."""


class _Run(NamedTuple):
    """A stretch of a row that has the same length in every row."""

    length: int
    pattern: re.Pattern[bytes]
    """Each place allows one unbroken range of bytes."""
    fields: dict[str, tuple[int, str]]
    """The offset and the NumPy type of each field in it."""
    free_field: str | None
    """The field whose value follows it."""


def _members(spelling: bytes) -> Iterator[re.Match[bytes]]:
    """Yield the keys of a run with their values, and its closing braces."""
    place = 0
    while (member := _MEMBER.match(spelling, place)) and member.lastgroup:
        yield member
        place = member.end()
    if not member:
        raise _NotAlignedError


@lru_cache(maxsize=64)
def _layout(spellings: tuple[bytes, ...]) -> list[_Run]:
    """Find the fields in the runs of a valid offer."""
    runs, keys, leg = [], set(), ""
    for spelling in spellings:
        pattern = [re.escape(bytes([each])) for each in spelling]
        fields: dict[str, tuple[int, str]] = {}
        free_field = None
        for member in _members(spelling):
            if member["end"]:
                leg = ""
                continue
            field, value, start = leg + member["key"].decode(), member["value"], member.start("value")
            if field in keys or field.startswith("features."):
                raise _NotAlignedError
            keys.add(field)
            if value == b"{":
                leg = f"{field}."
            elif value == b"":
                free_field = field
            elif value == b"0":
                fields[field] = start, "u1"
                pattern[start] = b"[0-9]"
            elif value != b"null":
                fields[field] = start + 1, f"S{len(value) - 2}"
                # That range has the digits, the capitals and a time's punctuation, but no quote or backslash.
                pattern[start : start + len(value)] = [
                    b"[#-Z]" if each >= ord("#") else bytes([each]) for each in value
                ]
        runs.append(_Run(len(spelling), re.compile(b"".join(pattern)), fields, free_field))
    return runs


def _cut(text: bytes, starts: Indices, length: int) -> NDArray[np.uint8]:
    """Copy the bytes at each start, as [starts, length]."""
    windows: NDArray[Any] = np.ndarray(len(text) - length, f"V{length}", text, strides=(1,))
    return np.ndarray((len(starts), length), np.uint8, windows[starts])


def _free_values(text: bytes, starts: Indices, lengths: Indices, field: str) -> list[Any]:
    """Check and decode one value of each row, by making a JSON list of them."""
    width = int(np.maximum.reduce(lengths)) + 1
    cells = _cut(text, starts, width)
    np.putmask(cells, _FROM[:width, :width].take(lengths, axis=0), ord(" "))
    cells[:-1, -1] = ord(",")
    listed = b"[%b]" % cells.tobytes()
    values: list[Any] = _DECODERS[field.rpartition(".")[2]].decode(listed)
    # With no other comma than those, each row holds exactly one value.
    if not len(values) == len(starts) == listed.count(b",") + 1:
        raise _NotAlignedError
    return values


def _fixed_values(text: bytes, starts: Indices, run: _Run) -> dict[str, Written]:
    """Check one run of each row, and give its fields."""
    cells = _cut(text, starts, run.length)
    # Where the lowest and the highest byte of each place are allowed, all are.
    for extreme in (np.minimum, np.maximum):
        if not run.pattern.match(extreme.reduce(cells).tobytes()):
            raise _NotAlignedError
    fields: dict[str, Written] = {}
    for field, (offset, kind) in run.fields.items():
        values: NDArray[Any] = np.ndarray(len(starts), kind, cells, offset, (run.length,))
        fields[field] = values - float(ord("0")) if kind == "u1" else values
    return fields


def _table(rows: memoryview, first: bytes, separator: bytes) -> CandidateTable:
    """Read the rows of a list, of which `first` is known to be a valid offer."""
    *pieces, last = _FREE_VALUE.split(first + separator)
    spellings = [*map(bytes.__add__, pieces[0::3], pieces[1::3]), last]
    runs = _layout(tuple([each.translate(_ONE_SPELLING) for each in spellings]))
    # Every row then ends as the first does, and no cut can pass the end.
    text = b"".join([rows, separator, b"{", bytes(len(first) + len(separator) + len(runs) * _SLACK)])
    bounds = (np.frombuffer(text, np.uint8) == ord("{")).nonzero()[0][:: first.count(b"{")]
    if (len(bounds) - 1) * sum(map(len, spellings)) > len(rows) or bounds[-1] != len(rows) + len(separator):
        raise _NotAlignedError

    starts, free = [bounds[:-1]], {}
    for run, example, following in zip(runs, pieces[2::3], spellings[1:], strict=False):
        if run.free_field is None or len(example) > _LONGEST_VALUE:
            raise _NotAlignedError
        value_starts = starts[-1] + run.length
        lengths = (_cut(text, value_starts, len(example) + _SLACK) == following[0]).argmax(axis=1)
        free[run.free_field] = value_starts, lengths
        starts.append(value_starts + lengths)
    if (starts[-1] + runs[-1].length).tobytes() != bounds[1:].tobytes():
        raise _NotAlignedError

    ids = _free_values(text, *free.pop("id"), "id")
    numbers = by_id(ids)
    order = np.array(numbers)
    fields: dict[str, Written] = {"id": picked(ids, numbers)}
    for run, run_starts in zip(runs, starts, strict=True):
        fields.update(_fixed_values(text, run_starts[order], run))
    for field, (value_starts, lengths) in free.items():
        fields[field] = _free_values(text, value_starts[order], lengths[order], field)
    for leg in {field.partition(".")[0] for field in fields if "." in field}:
        # Whether such a leg states anything may differ from row to row.
        if f"{leg}.departure" not in fields:
            raise _NotAlignedError
        fields[leg] = np.ones(len(ids), np.bool_)
    return CandidateTable(fields, numbers)


def read_aligned(body: bytes) -> TabledRequest | None:
    """Read a valid request whose candidates are aligned. Give None for any other."""
    if len(body) < _FEWEST_BYTES or not (opening := _LIST.search(body)):
        return None
    start = opening.end()
    row = _ROW.match(body, start, start + _LONGEST_ROW)
    end = body.rfind(b"}", start, body.find(b"]", start)) + 1
    if not row or end - start < _FEWEST_BYTES or _LATER_LIST.search(body, end):
        return None
    first, separator = row[1], body[row.end(1) : row.end()]
    try:
        # Nowhere else may a request have a list of objects, so this one is its candidates.
        rest = parse(body[:start] + first + body[end:], RankRequest)
        table = _table(memoryview(body)[start:end], first, separator)
    except (_NotAlignedError, SkydewError, msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    rest.candidates = []
    return TabledRequest(rest, table)
