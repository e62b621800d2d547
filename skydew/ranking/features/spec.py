"""The matrix that a ranker reads. Training and serving both build it here."""

import re
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field, PositiveInt, model_validator

from skydew.answers import Notice
from skydew.ranking.candidates.offers import listing
from skydew.ranking.candidates.shortlist import Shortlist
from skydew.ranking.columns import Indices
from skydew.ranking.features.extras import (
    LARGEST,
    PathOf,
    category_indices,
    coded_numbers,
    given_extras,
    is_numeral,
    numbers,
    vectors,
)
from skydew.ranking.features.flights import FLIGHT_CONTEXT, FLIGHT_COSTS, Columns, flight_features
from skydew.ranking.features.own_fields import OwnField
from skydew.ranking.features.relative import RELATIVE_ROLES, against_list, signed_log

Matrix = NDArray[np.float32]
Kind = Literal["number", "category", "vector"]

_EXTRA_COLUMN = re.compile(
    r"(?:extra|known|negated|raw|element\d+|(?:negated_)?(?:log|rank|from_mean|z_score))\.(.+?)#?", re.DOTALL
)


def extra_behind(column: str) -> str | None:
    """Give the `scope.name` of the extra feature that a column is made from, or None for a flight's column."""
    found = _EXTRA_COLUMN.fullmatch(column)
    return found[1] if found else None


def _path_of(shortlist: Shortlist, name: str, row: int) -> str:
    """Find where a request gave a row's value of the feature `scope.name`, and how it spelt the key."""
    scope, _, key = name.partition(".")
    table = shortlist.table
    holders = {"query": shortlist.query.features, "user": shortlist.user.features}
    if scope == "candidate":
        # An imported model's column may also come from the query or the user.
        holders = {f"candidates[{table.numbers[row]}]": table.features(row)} | holders
    else:
        holders = {scope: holders[scope]}
    paths = (
        f"{holder}.features.{spelling[:60]}"
        for holder, features in holders.items()
        for spelling, value in (features or {}).items()
        if value is not None and spelling.casefold().replace(" ", "_") == key.replace(" ", "_")
    )
    # Where no `features` has it, it is one of the request's own fields.
    return next(paths, key if key.startswith(("query.", "user.")) else table.path(row, key))


class _Rows(dict[str | tuple[str, ...], int | slice | Indices]):
    """Where a feature, or a block of them, lies among a bundle's columns. Each is worked out once.

    A feature that the bundle does not read goes one past the last column.
    """

    def __init__(self, columns: list[str]) -> None:
        super().__init__({name: row for row, name in enumerate(columns)})
        self._spare = len(columns)

    def __missing__(self, names: str | tuple[str, ...]) -> int | slice | Indices:
        if isinstance(names, str):
            return self._spare
        rows = np.array([self[name] for name in names])
        # NumPy fills a slice much faster than a list of rows.
        self[names] = slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows
        return self[names]


class FeatureSpec(BaseModel):
    """A bundle's inputs. The matrix holds the context, then the costs, then each category's index.

    A number gives the columns `extra.NAME`, `negated.NAME` and `known.NAME`. An offer's number also gives `log.NAME`,
    `rank.NAME`, `from_mean.NAME` and `z_score.NAME`, and `negated_log.NAME` and so on. A vector gives `element0.NAME`
    and so on, and `known.NAME`; a category, `extra.NAME#`.
    """

    flights: bool = True
    """Whether the model reads flights, and not only `features`."""
    context: list[str]
    costs: list[str]
    categories: dict[str, list[str]]
    """The known values of each. They are counted from 1; 0 is unknown or missing."""
    extras: dict[str, Kind] = {}
    """Declared `features`, as `query.NAME`, `user.NAME` or `candidate.NAME`, in lower case."""
    lengths: dict[str, PositiveInt] = Field(default_factory=dict)
    """The length of each vector."""
    imported: bool = False
    """Whether it is another library's model, which reads its numbers as `raw.NAME`: in doubles, with NaN for a gap."""
    codes: dict[str, dict[str, int]] = Field(default_factory=dict)
    """For an imported model's numbers that stand for categories, the number of each value."""
    only_features: list[str] = Field(default_factory=list)
    """An imported model's columns that were named `features.NAME`, and so never mean a field of that name."""

    @model_validator(mode="after")
    def _has_only_columns_that_are_made(self) -> Self:
        made: set[str | tuple[str, ...]] = (
            {*FLIGHT_CONTEXT, *FLIGHT_COSTS, "place#", "carrier#"} if self.flights else set()
        )
        for name, kind in self.extras.items():
            made.update([f"extra.{name}#"] if kind == "category" else self._extra_columns(name, [None], str))
            if kind == "number" and name.startswith("candidate."):
                made.update(f"{sign}{role}.{name}" for sign in ("", "negated_") for role in ("log", *RELATIVE_ROLES))
        if stale := [column for column in self.columns if column not in made]:
            raise ValueError(f"this release makes no column {listing(stale)}; upgrade Skydew, or train the model again")
        return self

    @cached_property
    def columns(self) -> list[str]:
        """Name the matrix's columns, in order."""
        return [*self.context, *self.costs, *(f"{name}#" for name in self.categories)]

    @cached_property
    def own_fields(self) -> dict[str, OwnField]:
        """Find the columns of an imported model that name a field of the request, such as `price`.

        A column that held codes or numbers in place of a field's text cannot be read from that text.
        """
        found = {}
        for name in self.extras if self.imported else ():
            scope, _, column = name.partition(".")
            field = OwnField.named(column) if scope == "candidate" and name not in self.only_features else None
            values = self.categories.get(f"extra.{name}") or list(self.codes.get(name, {}))
            if field and not (field.is_text and all(map(is_numeral, values))):
                found[name] = field
        return found

    @cached_property
    def _indices(self) -> dict[str, dict[str, int]]:
        return {name: {value: i for i, value in enumerate(values, 1)} for name, values in self.categories.items()}

    @cached_property
    def _rows(self) -> "_Rows":
        return _Rows(self.columns)

    @cached_property
    def _coded_by_words(self) -> set[str]:
        """Name the `codes` with no number among their values, where a number in a request can stand for itself."""
        return {name for name, codes in self.codes.items() if not any(map(is_numeral, codes))}

    @cached_property
    def _compared(self) -> dict[str, bool]:
        """Name the numbers that are compared with their list, and say whether each is negated."""
        columns = set(self.columns)
        negated = {name: f"negated_rank.{name}" in columns for name in self.extras}
        return {name: is_negated for name, is_negated in negated.items() if is_negated or f"rank.{name}" in columns}

    def matrix(self, shortlist: Shortlist) -> tuple[Matrix, list[Notice]]:
        """Build the matrix [candidates, columns], and warn of what the model does not know or was not told."""
        columns, warnings = self._all_extra_columns(shortlist)
        if shortlist.offers is not None and self.flights:
            columns |= flight_features(shortlist, shortlist.offers, self._indices["place"], self._indices["carrier"])
        return self._stacked(columns, shortlist.table.count), warnings

    def _all_extra_columns(self, shortlist: Shortlist) -> tuple[Columns, list[Notice]]:
        given = given_extras(shortlist.table, shortlist.query, shortlist.user)
        columns: Columns = {}
        if not (given or self.extras):
            return columns, []
        if self.imported:
            self._add_own_fields(given, shortlist)
            self._share_out(given)
        for name in given.keys() & self.extras.keys():
            columns |= self._extra_columns(name, given[name], partial(_path_of, shortlist, name))
        columns |= self._list_columns(shortlist, columns)
        return columns, self._mismatches(given, columns)

    def _stacked(self, columns: Columns, count: int) -> Matrix:
        with_spare: Matrix = np.empty((len(self.columns) + 1, count), np.float64 if self.imported else np.float32)
        with_spare.fill(np.nan)
        rows = self._rows
        for names, values in columns.items():
            with_spare[rows[names]] = values
        matrix = with_spare[:-1]
        # An imported model has its own rules for a missing number.
        filled = matrix[len(self.context) :] if self.imported else matrix
        np.copyto(filled, 0, where=np.isnan(filled))
        return matrix.T.copy()

    def _add_own_fields(self, given: dict[str, list[Any]], shortlist: Shortlist) -> None:
        """Read a column from the field that it names, for each offer whose `features` lack it."""
        # A model that reads the currency learnt from prices as they were stated.
        converts_prices = "candidate.currency" not in self.own_fields
        for name, field in self.own_fields.items():
            values = field.values(shortlist, converts_prices)
            if name in given:
                values = [own if sent is None else sent for sent, own in zip(given[name], values, strict=True)]
            given[name] = values

    def _share_out(self, given: dict[str, list[Any]]) -> None:
        """Let the query or the user give a feature for all offers, since an imported model's columns have no scope."""
        for name in sorted(given.keys() - self.extras.keys()):
            # LightGBM writes a space in a column's name as an underscore.
            scope, _, key = name.replace(" ", "_").partition(".")
            own = f"candidate.{key}"
            if f"{scope}.{key}" in self.extras:
                given[f"{scope}.{key}"] = given.pop(name)
            elif own in self.extras:
                [shared] = given.pop(name)
                given[own] = [shared if value is None else value for value in given.get(own, [None])]

    def _extra_columns(self, name: str, values: list[Any], path_of: PathOf) -> Columns:
        if self.extras[name] == "category":
            known = self._indices[f"extra.{name}"]
            return {f"extra.{name}#": category_indices(values, known)}
        if self.extras[name] == "vector":
            elements = vectors(values, path_of, self.lengths.get(name, 1))
            columns: Columns = {f"element{i}.{name}": each for i, each in enumerate(elements)}
            return columns | {f"known.{name}": ~np.isnan(elements[0])}
        if name in self.codes:
            found = coded_numbers(values, self.codes[name], takes_numbers=name in self._coded_by_words)
        else:
            found = numbers(values, path_of)
        if self.imported:
            return {f"raw.{name}": found, f"known.{name}": ~np.isnan(found)}
        found = found.clip(-LARGEST, LARGEST)
        return {f"extra.{name}": found, f"negated.{name}": -found, f"known.{name}": ~np.isnan(found)}

    def _list_columns(self, shortlist: Shortlist, columns: Columns) -> Columns:
        """Make the columns that compare the offers' extra numbers with their list."""
        compared = {name: negated for name, negated in self._compared.items() if f"extra.{name}" in columns}
        if not compared:
            return {}
        sources = [f"negated.{name}" if negated else f"extra.{name}" for name, negated in compared.items()]
        logs = signed_log(np.array([columns[source] for source in sources]))
        roles = {"log": logs, **dict(zip(RELATIVE_ROLES, shortlist.relative(against_list, logs), strict=True))}
        return {
            f"{'negated_' if negated else ''}{role}.{name}": values[index]
            for role, values in roles.items()
            for index, (name, negated) in enumerate(compared.items())
        }

    def _is_given(self, name: str, values: list[Any], columns: Columns) -> bool:
        if self.extras[name] == "category":
            return any(value not in (None, "") for value in values)
        return bool(np.any(columns.get(f"known.{name}", False)))

    def _mismatches(self, given: dict[str, list[Any]], columns: Columns) -> list[Notice]:
        """Warn of features that the bundle does not declare, and of offers' features that no offer has.

        A query or a user may well lack a feature, so that gives no warning.
        """
        warnings = []
        if undeclared := [name for name in given if name not in self.extras]:
            message = f"the bundle does not declare the feature {listing(undeclared)}; ignored"
            warnings.append(Notice("undeclared_feature", message))
        of_search = {name for name, field in self.own_fields.items() if not field.is_the_offers}
        own = [name for name in self.extras if name.startswith("candidate.") and name not in of_search]
        if missing := [name for name in own if not self._is_given(name, given.get(name, []), columns)]:
            blind = missing == own and not self.flights
            effect = "the bundle reads nothing else, so all score alike" if blind else "ranked without it"
            warnings.append(Notice("missing_feature", f"no offer has the feature {listing(missing)}; {effect}"))
        return warnings
