"""A long list of offers, read from its JSON straight into columns.

Making an object for each offer and each value is the largest part of a ranking. But a program usually writes all its
offers with the same keys in the same order. Such a list is *aligned*: its values differ from row to row, and the
*joints* between them, such as `,"price":`, do not. So each field can be cut out of all the rows at once.

This reader refuses nothing. It checks that the first offer is valid, that every row has that offer's joints, and that
msgspec accepts every value. Any other request is left to `parse`, which words the errors.
"""

import re
import secrets
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from skydew.errors import SkydewError
from skydew.ranking.candidates.table import CandidateTable, Coded, Written, by_id, hashable
from skydew.ranking.columns import Indices, factorise, is_alike, picked
from skydew.ranking.request import Candidate, Leg, Outbound, RankRequest, parse

# Objects are quicker for a list of under about 100 offers.
_FEWEST_BYTES = 25_000
_LONGEST_ROW = 4000
_LONGEST_VALUE = 250

_LIST_START = re.compile(rb'"candidates"\s*+:\s*+\[\s*+')
_ROW = re.compile(rb"(\{(?:[^{}]++|\{[^{}]*+\})*+\})\s*+,?\s*+")
_VALUE = re.compile(rb'(":\s*+)("[^"]*+"|\[[^]]*+\]|[^{,}\s]++)')
_PLAIN_TEXT = re.compile(rb'"[-+:. 0-9A-Z]+"')
_JOINT = re.compile(rb'(?:[\s,{}]|"[^"]*+":)*+')
_KEY_OR_END = re.compile(r'"([^"]*)":\s*(\{?)|\}')
# It stands in for the offers while the rest of a request is parsed. No request can hold its id.
_STAND_IN = Candidate(secrets.token_hex(16))
_STAND_IN_JSON = msgspec.json.encode(_STAND_IN)

_TYPES = {
    prefix + field.name: field.type
    for prefix, holder in (("", Candidate), ("outbound.", Outbound), ("inbound.", Leg))
    for field in msgspec.structs.fields(holder)
} | dict.fromkeys(("outbound", "inbound", "features"))
_FEATURE_TYPE = float | str | bool | None
_CODES = ("origin", "destination", "currency", "carrier", "operating_carrier")
_TIMES = ("departure", "arrival")
# A string cannot hold a line break, so none can reach from one row's value into the next.
_COMMA = np.frombuffer(b",\n", np.uint8)
# Row `i` marks the places from `i` on.
_FROM = ~np.tri(_LONGEST_VALUE + len(_COMMA), k=-1, dtype=np.bool_)


class TabledRequest(NamedTuple):
    """A checked request whose candidates are a table already, in the order of their ids."""

    rest: RankRequest
    """The request's other fields."""
    candidates: CandidateTable


class _NotAlignedError(Exception):
    """The request is left to `parse`."""


class _Spans(NamedTuple):
    """Where one field's value lies in each row."""

    text: bytes
    starts: Indices
    lengths: Indices
    shortest: int
    longest: int

    def cut(self, spare: int = 0) -> NDArray[np.uint8]:
        """Copy the values as [rows, bytes], padded with spaces, and with `spare` more places to write in."""
        width = self.longest + spare
        cells = _cut(self.text, self.starts, width).view(np.uint8).reshape(-1, width)
        if self.shortest < self.longest:
            np.putmask(cells, _FROM[: width + 1, :width].take(self.lengths, axis=0), ord(" "))
        return cells


class _Field:
    """Reads one field of all the rows."""

    def __init__(self, name: str) -> None:
        self.name = name
        is_feature = name.startswith("features.")
        if not is_feature and name not in _TYPES:
            raise _NotAlignedError
        kind: Any = _FEATURE_TYPE if is_feature else _TYPES[name]
        self._is_code = not is_feature and name.endswith(_CODES)
        self._is_time = not is_feature and name.endswith(_TIMES)
        self._decode = msgspec.json.Decoder(kind if self._is_code else list[kind]).decode

    def read(self, spans: _Spans) -> Written:
        if self._is_code:
            return self._codes(spans)
        if self._is_time and (times := self._times(spans)) is not None:
            return times
        return self.values(spans)

    def values(self, spans: _Spans) -> list[Any]:
        """Decode all the values, as one JSON list."""
        cells = spans.cut(spare=len(_COMMA))
        cells[:, -2], cells[:, -1] = _COMMA
        values: list[Any] = self._decode(b"[%b]" % cells.tobytes()[: -len(_COMMA)])
        if len(values) != len(cells):
            raise _NotAlignedError
        return values

    def _codes(self, spans: _Spans) -> Coded:
        """Decode each distinct value once."""
        spellings, rows = factorise(spans.cut().view(f"V{spans.longest}").ravel().tolist())
        distinct = hashable(list(map(self._decode, spellings)))
        if len(set(distinct)) < len(distinct):
            raise _NotAlignedError
        return Coded(distinct, rows)

    @staticmethod
    def _times(spans: _Spans) -> NDArray[np.bytes_] | None:
        """Give the texts undecoded, if they differ only in their digits. They are then as valid as the first row's."""
        cells = spans.cut()
        example = cells[0].tobytes()
        if not (_PLAIN_TEXT.fullmatch(example) and is_alike(cells.tobytes(), len(cells))):
            return None
        return cells[:, 1:-1].view(f"S{spans.longest - 2}")[:, 0]


class _Layout(NamedTuple):
    """The fields of a row, each with the joint that follows its value. The last joint leads into the next row."""

    fields: list[_Field]
    joints: list[bytes]
    joint_lengths: Indices
    first_keys: Indices
    """Of each joint, the number of its first key within the row."""
    key_ends: Indices
    """Of each joint, the place at which that key ends."""
    key_count: int


def _field_names(joints: tuple[bytes, ...]) -> list[str]:
    """Name the fields between an offer's joints."""
    if not all(map(_JOINT.fullmatch, joints)):
        raise _NotAlignedError
    names, holders, holder = [], [], ""
    for key, opens_object in _KEY_OR_END.findall(b"".join(joints).decode()):
        if opens_object:
            holder = f"{key}."
            holders.append(key)
        elif key:
            names.append(holder + key)
        else:
            holder = ""
    keys = names + holders
    if len(names) != len(joints) - 1 or len(set(map(str.casefold, keys))) < len(keys):
        raise _NotAlignedError
    return names


@lru_cache(maxsize=64)
def _layout(offer_joints: tuple[bytes, ...], separator: bytes) -> _Layout:
    """Lay out a valid offer from the text before, between and after its values. `separator` parts two offers."""
    fields = list(map(_Field, _field_names(offer_joints)))
    opening, *between, closing = offer_joints
    joints = [*between, closing + separator + opening]
    key_counts = np.array([joint.count(b'":') for joint in joints])
    return _Layout(
        fields,
        joints,
        np.array(list(map(len, joints))),
        key_counts.cumsum() - key_counts,
        np.array([joint.index(b'":') for joint in joints]),
        int(key_counts.sum()),
    )


def _cut(text: bytes, starts: Indices, length: int) -> NDArray[np.void]:
    """Copy so many bytes from each start."""
    windows: NDArray[np.void] = np.ndarray(len(text) - length, f"V{length}", text, strides=(1,))
    return windows[starts]


def _find_values(text: bytes, layout: _Layout) -> tuple[Indices, Indices]:
    """Check every joint, and give the starts and the lengths of the values between them, as [fields, rows]."""
    letters = np.frombuffer(text, np.uint8)
    is_key_end = letters[:-1] == ord('"')
    is_key_end &= letters[1:] == ord(":")
    (key_ends,) = is_key_end.nonzero()
    if len(key_ends) % layout.key_count:
        raise _NotAlignedError
    ends = key_ends.reshape(-1, layout.key_count).T[layout.first_keys] - layout.key_ends[:, None]
    for joint, starts in zip(layout.joints, ends, strict=True):
        if _cut(text, starts, len(joint)).tobytes() != joint * len(starts):
            raise _NotAlignedError
    # A value starts where the joint before it ends. For a row's first, that is the last of the row before.
    joint_ends = ends + layout.joint_lengths[:, None]
    starts = np.empty_like(ends)
    starts[1:], starts[0, 1:], starts[0, 0] = joint_ends[:-1], joint_ends[-1, :-1], 0
    return starts, ends - starts


def _table(text: bytes, layout: _Layout) -> CandidateTable:
    """Read rows that are laid out so. The text starts at the first value, and ends with a joint and some padding."""
    starts, lengths = _find_values(text, layout)
    shortest, longest = np.minimum.reduce(lengths, axis=1).tolist(), np.maximum.reduce(lengths, axis=1).tolist()
    if min(shortest) < 1 or max(longest) > _LONGEST_VALUE:
        raise _NotAlignedError

    at = [field.name for field in layout.fields].index("id")
    ids = layout.fields[at].values(_Spans(text, starts[at], lengths[at], shortest[at], longest[at]))
    numbers = by_id(ids)
    order = np.fromiter(numbers, np.intp, len(numbers))
    columns: dict[str, Written] = {"id": picked(ids, numbers)}
    for field, *where in zip(
        layout.fields, starts.take(order, 1), lengths.take(order, 1), shortest, longest, strict=True
    ):
        if field.name != "id":
            columns[field.name] = field.read(_Spans(text, *where))
    return CandidateTable(columns, numbers)


def _read(body: bytes, start: int) -> TabledRequest:
    """Read a request whose first offer begins at `start`."""
    if not (first_row := _ROW.match(body, start, start + _LONGEST_ROW)):
        raise _NotAlignedError
    first, separator = first_row[1], body[first_row.end(1) : first_row.end()]
    parse(first, Candidate)
    *pieces, closing = _VALUE.split(first)
    leading = tuple(map(bytes.__add__, pieces[0::3], pieces[1::3]))
    if not leading or b"," not in separator or b"\\" in first:
        raise _NotAlignedError
    opening = leading[0]
    last_start = body.rfind(separator + opening) + len(separator)
    if last_start - start < _FEWEST_BYTES or not (last_row := _ROW.match(body, last_start)):
        raise _NotAlignedError
    end = last_row.end(1)

    rest = parse(body[:start] + _STAND_IN_JSON + body[end:], RankRequest)
    if rest.candidates != [_STAND_IN]:
        raise _NotAlignedError
    rest.candidates = []
    rows = memoryview(body)[start + len(opening) : end]
    text = b"".join([rows, separator, opening, bytes(_LONGEST_ROW)])
    return TabledRequest(rest, _table(text, _layout((*leading, closing), separator)))


def read_aligned(body: bytes) -> TabledRequest | None:
    """Read a valid request whose candidates are aligned. Give None for any other."""
    if len(body) < _FEWEST_BYTES or not (list_start := _LIST_START.search(body)):
        return None
    try:
        return _read(body, list_start.end())
    except (_NotAlignedError, SkydewError, msgspec.DecodeError, UnicodeError, RecursionError):
        return None
