"""A search's candidates, field by field, as the request wrote them."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, Self, cast

import numpy as np
from msgspec.structs import astuple
from numpy.typing import NDArray

from skydew.ranking.columns import Column, Indices, by_field, factorise, factorise_ascii, numbers, picked
from skydew.ranking.request import Candidate, Leg, field_error

Written = list[Any] | NDArray[Any]
"""One field's value for each row. A list has None for a gap. An array has no gaps, and holds any text as ASCII."""

_FLIGHT_FIELDS = ("origin", "destination", "price", "outbound")
_NO_LEG = Leg()


def by_id(ids: list[str | int]) -> list[int]:
    """Give the indices that sort the ids, and refuse a duplicate.

    Computing in this order makes even the rounding independent of the request's order.
    """
    texts = [f"{each}" for each in ids]
    order = sorted(range(len(texts)), key=texts.__getitem__)
    if len(set(texts)) < len(texts):
        first, second = next((a, b) for a, b in pairwise(order) if texts[a] == texts[b])
        raise field_error(f"candidates[{second}].id", f"duplicate of candidates[{first}], {texts[first]!r:.60}")
    return order


def _is_stated(leg: Leg) -> bool:
    """Tell a leg from the empty record that tables and serialisers write for a one-way trip."""
    return any(value not in (None, "", []) for value in astuple(leg))


def _leg_fields(name: str, legs: list[Leg | None]) -> dict[str, Written]:
    """Give the fields of one direction, and under its own name, the rows that have it."""
    if not any(legs):
        return {}
    fields = by_field(cast(list[Leg], legs)) if all(legs) else {}
    has_leg = np.ones(len(legs), np.bool_)
    if not all(fields.get("departure", [None])):
        # An outbound leg that states nothing is kept, to be refused for its departure.
        stated = [leg if leg and (leg.departure or name == "outbound" or _is_stated(leg)) else _NO_LEG for leg in legs]
        fields, has_leg = by_field(stated), np.array([leg is not _NO_LEG for leg in stated])
    return {name: has_leg} | {f"{name}.{field}": values for field, values in fields.items()}


class CandidateTable:
    """The candidates of one search, with a row for each.

    A leg's field is named as in `outbound.stops`. The field `inbound` itself marks the rows that have that leg.
    `fields` leaves out those that no row states, and `numbers` are the rows' indices in the request.
    """

    def __init__(self, fields: dict[str, Written], numbers: Sequence[int]) -> None:
        self._fields = fields
        self.numbers = numbers
        self.count = len(numbers)
        self.ids: list[str | int] = self.values("id")

    @classmethod
    def of(cls, candidates: Sequence[Candidate], numbers: Sequence[int] | None = None) -> Self:
        """Make the table of some candidates, in their order."""
        fields: dict[str, Any] = by_field(candidates) if candidates else {}
        for leg in ("outbound", "inbound"):
            fields.update(_leg_fields(leg, fields.pop(leg, [])))
        return cls(fields, range(len(candidates)) if numbers is None else numbers)

    @classmethod
    def sorted_by_id(cls, candidates: list[Candidate]) -> Self:
        """Make the table of a request's candidates, in the order of their ids."""
        order = by_id([each.id for each in candidates])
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

    def has_leg(self, leg: str) -> NDArray[np.bool_]:
        """Mark the rows that have `outbound` or `inbound`."""
        return np.asarray(self._fields[leg]) if leg in self._fields else np.zeros(self.count, np.bool_)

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
            return factorise(written)
        except TypeError:  # A list cannot be hashed.
            return factorise([tuple(each) if isinstance(each, list) else each for each in written])

    def agree(self, first: str, second: str) -> bool:
        """Tell whether two fields are the same in every row."""
        one, other = self._fields.get(first), self._fields.get(second)
        if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
            return one.tobytes() == other.tobytes()
        return self.values(first) == self.values(second)

    def all_state(self, field: str) -> bool:
        """Tell whether every row states a field. Empty text states nothing."""
        written = self._fields.get(field)
        if written is None:
            return False
        if isinstance(written, list):
            return all(written)
        return written.dtype != np.bool_ or np.count_nonzero(written) == self.count

    def are_flights(self) -> bool:
        """Tell whether every candidate has all the fields that a flight needs."""
        return all(map(self.all_state, _FLIGHT_FIELDS))

    def refuse_first_incomplete(self) -> None:
        """Raise the error of the first candidate that lacks a field that a flight needs."""
        for row, values in enumerate(zip(*map(self.values, _FLIGHT_FIELDS), strict=True)):
            for field, value in zip(_FLIGHT_FIELDS, values, strict=True):
                if not value:
                    raise field_error(self.path(row, field), "is required")
