"""The values of `features`: numbers, categories and vectors."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skydew.ranking import columns
from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.request import Query, User, field_error

PathOf = Callable[[int], str]
"""Gives the path in the request of a row's value, for errors."""

LARGEST = 1e15
_NO_NUMBER = frozenset({"", "-", "--", "—", "?", ".", "na", "n/a", "n.a.", "#n/a", "nan", "null", "none", "nil", "\\n"})


def category(value: float | str | bool | list[float]) -> str:
    """Spell a category's value in one way. A code such as 7 is the same as a number and as text."""
    if isinstance(value, list):
        return f"[{', '.join(map(category, value))}]"
    return (value.strip() if isinstance(value, str) else f"{value:.15g}").casefold()


def category_indices(values: list[Any], known: dict[str, int]) -> NDArray[np.intp]:
    """Look up each value's index in `known`. A missing or unknown value gets 0."""
    try:
        distinct, rows = columns.factorise(values)
    except TypeError:  # A list cannot be hashed.
        distinct, rows = values, np.arange(len(values))
    return np.array([0 if value is None else known.get(category(value), 0) for value in distinct])[rows]


def is_numeral(text: str) -> bool:
    """Tell whether text spells a number."""
    try:
        float(text)
    except ValueError:
        return False
    return True


def means_no_number(text: str) -> bool:
    """Tell whether text is how people write a gap among numbers. In a category, NA may well be North America."""
    return text.strip().casefold() in _NO_NUMBER


def _number(value: Any, row: int, path_of: PathOf) -> float:
    if value is None or (isinstance(value, str) and means_no_number(value)):
        return math.nan
    try:
        return float(value)
    except (ValueError, TypeError) as error:
        raise field_error(path_of(row), f"is declared as a number (got {value!r:.60})") from error


def numbers(values: list[Any], path_of: PathOf) -> NDArray[np.float64]:
    """Read the values of a feature that is declared as a number, with NaN for a gap."""
    try:
        found = columns.numbers(values)
    except (TypeError, ValueError):
        found = None
    if found is None or found.ndim > 1:
        found = np.array([_number(value, row, path_of) for row, value in enumerate(values)])
    return found


def coded_numbers(values: list[Any], codes: dict[str, int], takes_numbers: bool) -> NDArray[np.float64]:
    """Give each value its code, or NaN if it has none. With `takes_numbers`, a number stands for itself."""

    def code(value: Any) -> float:
        spelling = "" if value is None else category(value)
        if value is not None and spelling in codes:
            return codes[spelling]
        return float(value) if takes_numbers and is_numeral(spelling) else math.nan

    if takes_numbers and not {str, list} & set(map(type, values)):
        return columns.numbers(values)
    return np.array(list(map(code, values)), np.float64)


def vectors(values: list[Any], path_of: PathOf, length: int) -> NDArray[np.float64]:
    """Read the values of a feature that is declared as a vector, into [length, values]. A missing one is all NaN."""
    found = np.full((len(values), length), np.nan)
    for row, value in enumerate(values):
        if isinstance(value, list) and len(value) == length:
            found[row] = value
        elif value not in (None, []) and not (isinstance(value, str) and means_no_number(value)):
            raise field_error(path_of(row), f"is declared as a vector of {length} numbers (got {value!r:.60})")
    return found.T.clip(-LARGEST, LARGEST)


def folded(features: dict[str, Any] | None, path: str = "features") -> dict[str, Any]:
    """Put the keys in lower case, since warehouses and spreadsheets change the case of column names."""
    features = features or {}
    lowered = {key.casefold(): value for key, value in features.items()}
    if len(lowered) < len(features):
        twice = Counter(key.casefold() for key in features).most_common(1)[0][0]
        raise field_error(path, f"{twice!r:.60} is given twice, in different letter case")
    return lowered


def _by_name(objects: list[dict[str, Any] | None], path_of: PathOf) -> dict[str, list[Any]]:
    """Turn one `features` object for each row into one list of values for each key."""
    present = [each or {} for each in objects]
    spellings = set().union(*present)
    if len({key.casefold() for key in spellings}) < len(spellings):
        present = [folded(each, path_of(row)) for row, each in enumerate(present)]
        spellings = set().union(*present)
    return {key.casefold(): [each.get(key) for each in present] for key in sorted(spellings, key=str.casefold)}


def given_extras(table: CandidateTable, query: Query, user: User) -> dict[str, list[Any]]:
    """Collect the values of each `scope.name`: one for the search, or one for each candidate."""
    scopes = {}
    if query.features:
        scopes["query"] = _by_name([query.features], lambda _: "query.features")
    if user.features:
        scopes["user"] = _by_name([user.features], lambda _: "user.features")
    if "features" in table:
        scopes["candidate"] = _by_name(table.values("features"), lambda row: table.path(row, "features"))
    elif by_key := table.feature_columns():
        scopes["candidate"] = {key.casefold(): by_key[key] for key in sorted(by_key, key=str.casefold)}
    return {f"{scope}.{name}": values for scope in scopes for name, values in scopes[scope].items()}
