"""Lists of Python values as NumPy columns. A ranking spends much of its time here, so the usual cases come first."""

import struct
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import reduce
from itertools import count
from operator import iadd, itemgetter
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

Column = NDArray[np.float64]
"""One number for each row, with NaN for a missing one."""
Indices = NDArray[np.intp]

_INTEGER_BYTES = 8

_Key = TypeVar("_Key", bound=Hashable)
_Value = TypeVar("_Value")


def is_constant(values: Sequence[Any]) -> bool:
    """Tell whether all the values are equal."""
    return bool(values[0] == values[-1] and values.count(values[0]) == len(values))


def picked(values: Sequence[_Value], rows: Sequence[int]) -> list[_Value]:
    """Give the values at some indices."""
    return list(itemgetter(*rows)(values)) if len(rows) > 1 else [values[row] for row in rows]


def by_field(structs: Sequence[Struct]) -> dict[str, list[Any]]:
    """Turn structs of one type into a list of values for each field."""
    names = structs[0].__struct_fields__
    values: list[Any] = reduce(iadd, map(astuple, structs), [])
    return {name: values[start :: len(names)] for start, name in enumerate(names)}


def numbers(values: Sequence[Any]) -> Column:
    """Pack numbers into a column, with NaN for None. Text raises a `TypeError`."""
    if values[0] is None and is_constant(values):
        return np.full(len(values), np.nan)
    try:
        return np.frombuffer(struct.pack(f"{len(values)}d", *values))
    except struct.error:
        if str in map(type, values):
            raise TypeError("text among numbers") from None
        return np.array(values, np.float64)


def factorise(values: list[_Key]) -> tuple[list[_Key], Indices]:
    """Give the distinct values, and each row's index among them."""
    if len(values) == 1 or is_constant(values):
        return values[:1], np.zeros(len(values), np.intp)
    indices: dict[_Key, int] = defaultdict(count().__next__)
    rows = itemgetter(*values)(indices)
    # NumPy reads bytes much faster than Python's integers.
    packed = np.frombuffer(bytes(rows), np.uint8) if len(indices) <= 256 else np.array(rows)
    return list(indices), packed.astype(np.intp)


def factorise_ascii(texts: NDArray[np.bytes_]) -> tuple[list[str], Indices]:
    """Do what `factorise` does for an array of ASCII texts, but with the distinct values in any order."""
    joined, width = texts.tobytes(), texts.itemsize
    if joined == joined[:width] * len(texts):
        return [joined[:width].decode()], np.zeros(len(texts), np.intp)
    if width > _INTEGER_BYTES:
        return factorise(list(map(bytes.decode, texts.tolist())))
    # NumPy sorts integers much faster than text.
    keys = texts.astype("S8").view(np.int64)
    ascending = keys.copy()
    ascending.sort()
    found = np.concatenate([ascending[:1], ascending[1:][ascending[1:] != ascending[:-1]]])
    return list(map(bytes.decode, found.view("S8").tolist())), found.searchsorted(keys)


def distinct(keys: Indices, bound: int) -> tuple[Indices, Indices]:
    """Give what `np.unique` does with its inverse, for keys from 0 to below `bound`. A low bound saves the sort."""
    if bound > 8 * len(keys):
        return np.unique(keys, return_inverse=True)
    present = np.bincount(keys).nonzero()[0]
    index = np.empty(bound, np.intp)
    index[present] = np.arange(len(present))
    return present, index[keys]
