"""A large, read-only table in a few blocks of memory. As a dictionary it would take several times as much."""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import accumulate
from typing import Any, TypeVar

import msgspec

_Value = TypeVar("_Value")


class PackedList:
    """Strings of bytes, laid end to end."""

    def __init__(self, items: Sequence[bytes]) -> None:
        self._content = b"".join(items)
        self._starts = array("I", accumulate(map(len, items), initial=0))

    def __len__(self) -> int:
        return len(self._starts) - 1

    def __getitem__(self, index: int) -> bytes:
        return self._content[self._starts[index] : self._starts[index + 1]]


class PackedTable(Mapping[str, _Value]):
    """A mapping whose keys are sorted, and whose values are kept as MessagePack. `unpack` finishes a decoded value."""

    def __init__(self, table: Mapping[str, Any], unpack: Callable[[Any], _Value]) -> None:
        # UTF-8 sorts as the text does.
        keys = sorted(table)
        self._keys = PackedList([key.encode() for key in keys])
        self._values = PackedList([msgspec.msgpack.encode(table[key]) for key in keys])
        self._unpack = unpack

    def __len__(self) -> int:
        return len(self._keys)

    def __iter__(self) -> Iterator[str]:
        return (self._keys[index].decode() for index in range(len(self)))

    def __getitem__(self, key: str) -> _Value:
        wanted = key.encode()
        index = bisect_left(self._keys, wanted)
        if index == len(self) or self._keys[index] != wanted:
            raise KeyError(key)
        return self._value(index)

    def _value(self, index: int) -> _Value:
        return self._unpack(msgspec.msgpack.decode(self._values[index]))

    def starting_with(self, start: str) -> Iterator[tuple[str, _Value]]:
        """Yield the entries whose keys start with a text, in order."""
        prefix = start.encode()
        for index in range(bisect_left(self._keys, prefix), len(self)):
            key = self._keys[index]
            if not key.startswith(prefix):
                return
            yield key.decode(), self._value(index)
