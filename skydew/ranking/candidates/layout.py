"""Where the fields lie in the JSON of one offer, so that `aligned.py` can look for them in all the others.

Codes, plain times and stops are *fixed*: they are as wide in every offer. The other values, such as the id and the
price, are *free*. Between the free values lie *runs* of text of a known length:

    {"id": | "a-7" | ,"origin":"PEK","price": | 120.5 | ,"outbound":{"departure":"2027-01-07","stops":0}},
    run      free    run                        free    run
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from skydew.ranking.candidates.calendar import PLAIN_TIME
from skydew.ranking.candidates.table import FEATURES
from skydew.ranking.request import Candidate, Leg, Outbound

_VALUE = re.compile(rb'(?<=":)(\s*+)("[^"]*+"|[^{,}\s]++)')
_JOINT = re.compile(rb'(?:[\s,{}]|"[^"]++":)*+')
_KEY_OR_END = re.compile(r'"([^"]+)":\s*(\{?)|\}')

_TYPES: dict[str, Any] = {
    prefix + field.name: field.type
    for prefix, holder in (("", Candidate), ("outbound.", Outbound), ("inbound.", Leg))
    for field in msgspec.structs.fields(holder)
}
# Where the first offer has null for an object, all must.
_TYPES |= dict.fromkeys(("outbound", "inbound", "features"))
_FEATURE_TYPE = float | str | bool | None


class NotAlignedError(Exception):
    """The offers are not all laid out as the first is, or that one is not understood."""


class _Spelling(NamedTuple):
    """How a fixed value looks, and the tables that turn it into the lowest and the highest that it may be."""

    pattern: re.Pattern[bytes]
    lowest: bytes
    highest: bytes


def _spelling(pattern: bytes, first: str, last: str) -> _Spelling:
    """Describe values whose letters from `first` to `last` may be any of those."""
    letters = bytes(range(ord(first), ord(last) + 1))
    lowest, highest = (bytes.maketrans(letters, end.encode() * len(letters)) for end in (first, last))
    return _Spelling(re.compile(pattern), lowest, highest)


# That range has the digits and the capitals, but no quote or backslash.
_CODE = _spelling(rb'"[0-Z]+"', "0", "Z")
_TIME = _spelling(b'"%b"' % PLAIN_TIME.pattern, "0", "9")
_BY_KEY = {"departure": _TIME, "arrival": _TIME, "stops": _spelling(rb"[0-9]", "0", "9")}
_BY_KEY |= dict.fromkeys(("origin", "destination", "currency", "carrier", "operating_carrier"), _CODE)
_SPELLINGS = {field: _BY_KEY[key] for field in _TYPES if (key := field.rpartition(".")[2]) in _BY_KEY}


class FreeField(NamedTuple):
    """A field whose values differ in length."""

    name: str
    end: int
    """The byte that follows the value."""
    decode: Callable[[bytes], list[Any]]
    """Checks and decodes a JSON list of such values."""


class Layout(NamedTuple):
    """The runs of an offer, and the free fields between them. The last run reaches to the next offer."""

    run_lengths: list[int]
    free: list[FreeField]
    fixed: dict[str, slice]
    """Where each fixed value lies in the joined runs, without its quotes."""
    lowest: NDArray[np.uint8]
    """The lowest byte that each place of the joined runs may hold."""
    highest: NDArray[np.uint8]


@lru_cache(maxsize=64)
def _field_names(joints: tuple[bytes, ...]) -> list[str]:
    """Name an offer's values, from the text before, between and after them."""
    if not all(map(_JOINT.fullmatch, joints)):
        raise NotAlignedError
    names, objects, holder = [], [], ""
    for key, opens_object in _KEY_OR_END.findall(b"".join(joints).decode()):
        if opens_object:
            holder = f"{key}."
            objects.append(key)
        elif key:
            names.append(holder + key)
        else:
            holder = ""
    has_repeats = len(set(map(str.casefold, names + objects))) < len(names + objects)
    if has_repeats or len(names) != len(joints) - 1:
        raise NotAlignedError
    return names


def _free_field(name: str, following: bytes) -> FreeField:
    kind = _FEATURE_TYPE if name.startswith(FEATURES) else _TYPES[name]
    return FreeField(name, following[0], msgspec.json.Decoder(list[kind]).decode)  # type: ignore[valid-type]


@lru_cache(maxsize=64)
def _layout(joints: tuple[bytes, ...], lowest_values: tuple[bytes | None, ...]) -> Layout:
    """Lay out an offer. A free value is given as None."""
    lowest = highest = joints[0]
    run_ends, free, fixed = [], [], {}
    for name, value, following in zip(_field_names(joints), lowest_values, joints[1:], strict=True):
        if value is None:
            run_ends.append(len(lowest))
            free.append(_free_field(name, following))
        else:
            quotes = value.count(b'"') // 2
            fixed[name] = slice(len(lowest) + quotes, len(lowest) + len(value) - quotes)
            lowest += value
            highest += value.translate(_SPELLINGS[name].highest)
        lowest += following
        highest += following
    low, high = np.frombuffer(lowest, np.uint8), np.frombuffer(highest, np.uint8)
    return Layout(np.diff([0, *run_ends, len(lowest)]).tolist(), free, fixed, low, high)


def layout_of(offer: bytes, separator: bytes) -> tuple[Layout, list[int]]:
    """Lay out a valid offer that `separator` follows, and give the lengths of its free values."""
    if b"\\" in offer or b"[" in offer:
        raise NotAlignedError
    *pieces, closing = _VALUE.split(offer)
    joints = (*map(bytes.__add__, pieces[0::3], pieces[1::3]), closing + separator)
    lowest_values: list[bytes | None] = []
    free_lengths = []
    for name, value in zip(_field_names(joints), pieces[2::3], strict=True):
        if (spelling := _SPELLINGS.get(name)) and spelling.pattern.fullmatch(value):
            lowest_values.append(value.translate(spelling.lowest))
        else:
            lowest_values.append(None)
            free_lengths.append(len(value))
    return _layout(joints, tuple(lowest_values)), free_lengths
