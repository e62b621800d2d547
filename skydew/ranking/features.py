"""The matrix that a ranker reads. Training and serving both build it here."""

import math
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from skydew.answers import Notice
from skydew.errors import InvalidValueError
from skydew.ranking.flight_features import Columns, flight_features
from skydew.ranking.offers import Offers, listing
from skydew.ranking.places import known_places, tidy
from skydew.ranking.request import Candidate, Query, User

Matrix = NDArray[np.float32]
Kind = Literal["number", "category"]

_LARGEST = 1e15


def category(value: float | str | bool) -> str:
    """A code such as 7 is the same category whether it comes as a number or as text."""
    return (value.strip() if isinstance(value, str) else f"{value:.15g}").casefold()


def _folded(features: dict[str, Any]) -> dict[str, Any]:
    """Warehouses and spreadsheets change the case of column names, so it means nothing."""
    folded = {key.casefold(): value for key, value in features.items()}
    if len(folded) < len(features):
        twice = Counter(key.casefold() for key in features).most_common(1)[0][0]
        raise InvalidValueError(f"features: {twice!r:.60} is given twice, in different letter case")
    return folded


def given_extras(candidates: Sequence[Candidate], query: Query, user: User) -> dict[str, list[dict[str, Any]]]:
    """The `features` objects in each scope; a scope with none is left out."""
    own = [each.features for each in candidates]
    scopes = {"query": [query.features], "user": [user.features], "candidate": own}
    return {scope: [_folded(each or {}) for each in found] for scope, found in scopes.items() if any(found)}


class FeatureSpec(BaseModel):
    """A bundle's inputs. The matrix holds the context, then the costs, then each category's index."""

    flights: bool = True
    """False for a model that reads only `features`."""
    context: list[str]
    costs: list[str]
    categories: dict[str, list[str]]
    """The known values of each. They are counted from 1; 0 is unknown or missing."""
    extras: dict[str, Kind] = {}
    """Declared `features`, as `query.NAME`, `user.NAME` or `candidate.NAME`, in lower case."""

    @cached_property
    def columns(self) -> list[str]:
        return [*self.context, *self.costs, *(f"{name}#" for name in self.categories)]

    @cached_property
    def _indices(self) -> dict[str, dict[str, int]]:
        return {name: {value: i for i, value in enumerate(values, 1)} for name, values in self.categories.items()}

    def matrix(
        self, candidates: Sequence[Candidate], query: Query, user: User, offers: Offers | None
    ) -> tuple[Matrix, list[Notice]]:
        """[candidates, columns], and warnings of what the model does not know."""
        columns, warnings = self._extras(given_extras(candidates, query, user))
        if offers is not None and self.flights:
            context, costs = flight_features(offers, query, user)
            places, carriers = self._indices["place"], self._indices["carrier"]
            columns |= context | costs
            columns["place#"] = np.array([places.get(c, 0) for c in offers.destination.codes])[offers.destination.rows]
            first = [carriers.get(codes[0], 0) if codes else 0 for codes in offers.carriers]
            columns["carrier#"] = np.array(first)[offers.carrier_rows]
            warnings += self._strangers(offers, query, user)
        matrix = np.empty((len(self.columns), len(candidates)), np.float32)
        for row, name in zip(matrix, self.columns, strict=True):
            row[:] = columns.get(name, 0)
        matrix[np.isnan(matrix)] = 0
        return np.ascontiguousarray(matrix.T), warnings

    def _strangers(self, offers: Offers, query: Query, user: User) -> list[Notice]:
        named = [*(query.origins or []), *(query.destinations or []), *(user.recent_destinations or [])]
        codes = {*offers.origin.codes, *offers.destination.codes, *map(tidy, named), tidy(user.home_airport or "")}
        unknown = {
            "place": codes.difference(known_places(), self._indices["place"], [""]),
            "carrier": {code for codes in offers.carriers for code in codes}.difference(self._indices["carrier"]),
        }
        return [
            Notice(f"unknown_{kind}", f"the model does not know the {kind} {listing(sorted(codes))}; ranked without it")
            for kind, codes in unknown.items()
            if codes
        ]

    def _extras(self, given: dict[str, list[dict[str, Any]]]) -> tuple[Columns, list[Notice]]:
        columns: Columns = {}
        undeclared = []
        for scope, objects in given.items():
            for key in sorted(set().union(*objects)):
                name = f"{scope}.{key}"
                if name not in self.extras:
                    undeclared.append(name)
                    continue
                values = [each.get(key) for each in objects]
                if self.extras[name] == "category":
                    known = self._indices[f"extra.{name}"]
                    columns[f"extra.{name}#"] = [0 if v is None else known.get(category(v), 0) for v in values]
                else:
                    numbers = np.array([_number(value, name) for value in values]).clip(-_LARGEST, _LARGEST)
                    columns[f"extra.{name}"], columns[f"known.{name}"] = numbers, ~np.isnan(numbers)
        message = f"the bundle does not declare the feature {listing(undeclared)}; ignored"
        return columns, [Notice("undeclared_feature", message)] if undeclared else []


def _number(value: float | str | bool | None, name: str) -> float:
    try:
        return math.nan if value is None else float(value)
    except ValueError as error:
        raise InvalidValueError(f"features: {name} is declared as a number (got {value!r:.60})") from error
