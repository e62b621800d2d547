"""A search's candidates, field by field, as the request wrote them."""

from collections.abc import Sequence
from itertools import pairwise
from operator import eq
from typing import Any, Self, cast

import numpy as np
from numpy.typing import NDArray

from skydew.ranking.columns import Column, Indices, by_field, factorise, factorise_ascii, is_constant, numbers, picked
from skydew.ranking.request import Candidate, Leg, field_error

_FLIGHT_FIELDS = ("origin", "destination", "price", "outbound")
_LEG_FIELDS = {leg: {f"{leg}.{name}": name for name in Leg.__struct_fields__} for leg in ("outbound", "inbound")}
FEATURES = "features."


Written = list[Any] | NDArray[Any]
"""One field's value for each row. A list has None for a gap. An array has no gaps, and holds numbers or ASCII texts."""


def by_id(ids: list[Any]) -> tuple[list[str | int], list[int]]:
    """Sort the ids as texts, and give their indices too. A duplicate is refused.

    Computing in this order makes even the rounding independent of the request's order.
    """
    texts = ids if set(map(type, ids)) == {str} else list(map(str, ids))
    order = sorted(range(len(texts)), key=texts.__getitem__)
    ascending = picked(texts, order)
    if any(map(eq, ascending, ascending[1:])):
        first, second = next((a, b) for a, b in pairwise(order) if texts[a] == texts[b])
        raise field_error(f"candidates[{second}].id", f"duplicate of candidates[{first}], {texts[first]!r:.60}")
    return ascending if texts is ids else picked(ids, order), order


def _leg_columns(leg: str, legs: list[Leg | None]) -> dict[str, list[Any]]:
    """Give the fields of one direction. An offer without that leg has a gap in each."""
    if not any(legs):
        return {}
    no_leg = Leg()
    stated = cast(list[Leg], legs) if all(legs) else [each or no_leg for each in legs]
    columns = by_field(stated)
    return {field: columns[name] for field, name in _LEG_FIELDS[leg].items()}


def _hashable(values: list[Any]) -> list[Any]:
    return [tuple(each) if type(each) is list else each for each in values]


def _is_empty(written: Written) -> bool:
    return isinstance(written, list) and written[0] is None and is_constant(written)


class CandidateTable:
    """The candidates of one search, with a row for each. `numbers` are the rows' indices in the request.

    A leg's field is named as in `outbound.stops`. The features are either one field `features` of dicts, or a field
    `features.NAME` for each.
    """

    def __init__(self, fields: dict[str, Written], numbers: Sequence[int]) -> None:
        self._fields = {
            name: written for name, written in fields.items() if name.startswith(FEATURES) or not _is_empty(written)
        }
        self.numbers = numbers
        self.count = len(numbers)
        self.ids: list[str | int] = self.values("id")

    @classmethod
    def of(cls, candidates: Sequence[Candidate], numbers: Sequence[int] | None = None) -> Self:
        """Make the table of some candidates, in their order."""
        fields: dict[str, Any] = by_field(candidates) if candidates else {}
        for leg in _LEG_FIELDS:
            fields |= _leg_columns(leg, fields.pop(leg, []))
        return cls(fields, range(len(candidates)) if numbers is None else numbers)

    @classmethod
    def sorted_by_id(cls, candidates: list[Candidate]) -> Self:
        """Make the table of a request's candidates, in the order of their ids."""
        _, order = by_id([each.id for each in candidates])
        return cls.of(picked(candidates, order), order)

    def __len__(self) -> int:
        return self.count

    def __contains__(self, field: str) -> bool:
        """Tell whether any row states a field."""
        return field in self._fields

    def path(self, row: int, field: str) -> str:
        """Name a row's field as an error does."""
        return f"candidates[{self.numbers[row]}].{field}"

    def written(self, field: str) -> Written | None:
        """Give a field as it is held, or None if no row states it."""
        return self._fields.get(field)

    def values(self, field: str) -> list[Any]:
        """Give a field as Python's values, with None for a gap."""
        written = self._fields.get(field)
        if written is None:
            return [None] * self.count
        if isinstance(written, list):
            return written
        values: list[Any] = written.tolist()
        return list(map(bytes.decode, values)) if written.dtype.kind == "S" else values

    def measures(self, fields: Sequence[str]) -> Column:
        """Give fields of numbers as [fields, rows], with NaN for a gap."""
        measures = np.empty((len(fields), self.count))
        for row, field in enumerate(fields):
            written = self._fields.get(field, np.nan)
            measures[row] = numbers(written) if isinstance(written, list) else written
        return measures

    def coded(self, field: str) -> tuple[list[Any], Indices]:
        """Give a field's distinct values, and each row's index among them. A list of codes becomes a tuple."""
        written = self._fields.get(field)
        if written is None:
            return [None], np.zeros(self.count, np.intp)
        if not isinstance(written, list):
            return factorise_ascii(written)
        try:
            found, rows = factorise(written)
        except TypeError:  # A list cannot be hashed.
            return factorise(_hashable(written))
        # A constant field is not hashed, so it may still be a list.
        return _hashable(found), rows

    def agree(self, first: str, second: str) -> bool:
        """Tell whether two fields are the same in every row."""
        one, other = self._fields.get(first), self._fields.get(second)
        if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
            return one.tobytes() == other.tobytes()
        return type(one) is type(other) and bool(one == other)

    def feature_columns(self) -> dict[str, list[Any]]:
        """Give the features that are held as fields of their own, by their keys."""
        names = [name for name in self._fields if name.startswith(FEATURES)]
        return {name.removeprefix(FEATURES): self.values(name) for name in names}

    def features(self, row: int) -> dict[str, Any] | None:
        """Give one row's features."""
        return self.values("features")[row] or {key: values[row] for key, values in self.feature_columns().items()}

    def all_state(self, field: str) -> bool:
        """Tell whether every row states a field. Empty text states nothing."""
        written = self._fields.get(field)
        if written is None:
            return False
        return not isinstance(written, list) or all(written)

    def round_trips(self) -> NDArray[np.bool_]:
        """Mark the rows with a way back. For a one-way trip, tables and serialisers may write an empty one."""
        if self.all_state("inbound.departure"):
            return np.ones(self.count, np.bool_)
        found = np.zeros(self.count, np.bool_)
        for field in _LEG_FIELDS["inbound"].keys() & self._fields.keys():
            found |= [value not in (None, "", [], ()) for value in self.values(field)]
        return found

    def _first_incomplete(self) -> tuple[int, str] | None:
        """Find the first row that lacks a field that a flight needs, and that field."""
        # An outbound leg always has a departure, though it may be empty.
        has_outbound = [each is not None for each in self.values("outbound.departure")]
        rows = zip(self.values("origin"), self.values("destination"), self.values("price"), has_outbound, strict=True)
        for row, values in enumerate(rows):
            if not all(values):
                return row, next(field for field, value in zip(_FLIGHT_FIELDS, values, strict=True) if not value)
        return None

    def are_flights(self) -> bool:
        """Tell whether every candidate has all the fields that a flight needs."""
        return self._first_incomplete() is None

    def refuse_incomplete(self) -> None:
        """Raise the error of the first candidate that lacks a field that a flight needs, if one does."""
        if incomplete := self._first_incomplete():
            raise field_error(self.path(*incomplete), "is required")
