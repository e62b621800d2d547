"""Which of a LightGBM model's columns were pandas categories, and what their values were.

LightGBM stores a list of values for every such column, in the columns' order, but not which columns those were. They
need not be the categorical ones: an ordered category, or one left out of `categorical_feature`, is split as a number,
and a column of integers may be categorical. So the lists are matched to the columns by the codes that each column held.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from skydew.errors import InvalidValueError
from skydew.ranking.features.extras import category, is_numeral

Codes = dict[str, int]
"""The code that the trees read for each value."""

# Misfits, as shares of a list's length. Some of a category's values may be too rare to show, or absent from training.
_ROUNDING = 1e-9
_CLOSE = 0.1
_PLAUSIBLE = 0.5
_REMOTE = 0.9
# A longer list than a column's codes by this many is not kept for it on the off chance.
_MOST_UNSEEN = 100
_ADVICE = "name the columns that were pandas categories, as in --pandas-categories cabin,airline"


class ModelColumn(NamedTuple):
    """What a model's file tells of one of its columns."""

    name: str
    is_categorical: bool
    is_used: bool
    """Whether any tree splits on it."""
    may_hold_codes: bool
    """Whether its values may all have been whole numbers from 0 up."""
    span: tuple[float, float] | None
    """The least and the greatest value that it is known to have held, or None if it never varied."""
    latest_greatest: float
    """Its greatest value in the latest training data, which the stored lists describe."""


class ValueCodes(NamedTuple):
    """How a column's values become codes."""

    codes: Codes
    takes_numbers: bool
    """Whether it may have been no pandas category, so that a number stands for itself."""


def _codes(values: list[Any]) -> Codes:
    spellings = list(map(category, values))
    if twins := [spelling for spelling, count in Counter(spellings).items() if count > 1]:
        raise InvalidValueError(f"has two values that differ only in letter case or spaces: {twins[0]!r:.60}")
    return {spelling: code for code, spelling in enumerate(spellings)}


def _misfit(codes: Codes, column: ModelColumn) -> float:
    """Give the share by which a column's span misses a list's length, or infinity if the list cannot be its own."""
    if not column.may_hold_codes or column.latest_greatest >= len(codes):
        return math.inf
    if column.span is None:
        return 0 if len(codes) <= 1 else _PLAUSIBLE
    least, greatest = column.span
    return abs(1 - (greatest - least + 1) / len(codes))


def _least_totals(misfits: NDArray[np.float64]) -> NDArray[np.float64]:
    """Give, at [i, j], the least total misfit of the first i lists, placed in order among the first j columns."""
    totals = np.full(np.add(misfits.shape, 1), np.inf)
    totals[0] = 0
    for index, row in enumerate(misfits):
        totals[index + 1, 1:] = np.minimum.accumulate(totals[index, :-1] + row)
    return totals


def _excess_misfits(misfits: NDArray[np.float64]) -> NDArray[np.float64]:
    """Give, at [i, j], how much worse than the best matching is the best that gives list i to column j.

    A last row is for giving the column no list.
    """
    before = _least_totals(misfits)
    after = _least_totals(misfits[::-1, ::-1])[::-1, ::-1]
    best = before[-1, -1]
    if math.isinf(best):
        raise InvalidValueError("lists pandas categories that fit none of its columns; save it again with save_model")
    with_list = before[:-1, :-1] + misfits + after[1:, 1:]
    without = (before[:, :-1] + after[:, 1:]).min(axis=0)
    return np.asarray(np.vstack([with_list, without]) - best)


def _renumbers(codes: Codes) -> bool:
    """Tell whether a number would mean one thing as a value of this list, and another as itself."""
    return any(is_numeral(value) and value != str(code) for value, code in codes.items())


def _of_likely_lists(column: ModelColumn, lists: list[Codes], may_be_plain: bool) -> Codes:
    """Merge the lists that fit equally well. A request's values then show which it was, unless they disagree."""
    merged = {value: code for codes in lists for value, code in codes.items()}
    disagree = any(merged[value] != code for codes in lists for value, code in codes.items())
    if column.is_used and (disagree or (may_be_plain and _renumbers(merged))):
        raise InvalidValueError(f"does not say which pandas categories {column.name} had, if any; {_ADVICE}")
    return merged


def _with_unlikely_lists(column: ModelColumn, codes: Codes, lists: list[Codes]) -> Codes:
    """Add the other lists of words that it may have had, the likeliest first. A request's text shows which it was."""
    longest = math.inf if column.is_categorical or column.span is None else column.span[1] + _MOST_UNSEEN
    for other in lists:
        if len(other) <= longest and codes.keys().isdisjoint(other) and not any(map(is_numeral, other)):
            codes = codes | other
    return codes


def _likely_matches(
    columns: list[ModelColumn], lists: list[Codes], misfits: NDArray[np.float64], excess: NDArray[np.float64]
) -> tuple[NDArray[np.bool_], bool]:
    """Mark the matches that cannot be dismissed, laid out as `excess`. Also tell whether the default fits closely."""
    likely = excess < _ROUNDING
    fits_closely = bool((misfits[likely[:-1]] < _CLOSE).all())
    # By default, the pandas categories are just the categorical columns.
    categorical = [index for index, column in enumerate(columns) if column.is_categorical]
    default = range(len(lists)), categorical
    default_misfit = misfits[default].max() if len(categorical) == len(lists) else math.inf
    if default_misfit <= (_PLAUSIBLE if fits_closely else _REMOTE):
        likely[default] = True
        likely[-1] |= [not column.is_categorical for column in columns]
    # A wrong guess at a list of numbers would never show in a request, so its plausible rivals count too.
    if default_misfit >= _CLOSE:
        for row in (row for row, codes in enumerate(lists) if _renumbers(codes)):
            # Where no column has just its codes, some were absent from training, and there is no telling how many.
            fits_exactly = misfits[row, excess[row] < _ROUNDING].min() < _ROUNDING
            rivals = excess[row] <= _PLAUSIBLE if fits_exactly else excess[row] < math.inf
            likely[row] |= rivals
            if rivals.sum() > 1:
                likely[-1] |= rivals & (excess[-1] < math.inf)
    return likely, default_misfit < _CLOSE


def _matched(columns: list[ModelColumn], lists: list[Codes]) -> dict[int, ValueCodes]:
    """Give each column the lists that it may have had, by how well their lengths fit its values."""
    misfits = np.array([[_misfit(codes, column) for column in columns] for codes in lists])
    excess = _excess_misfits(misfits)
    likely, is_default = _likely_matches(columns, lists, misfits, excess)
    found = {}
    for index, column in enumerate(columns):
        *list_excess, plain_excess = excess[:, index].tolist()
        own = [lists[row] for row in np.flatnonzero(likely[:-1, index])]
        codes = _of_likely_lists(column, own, may_be_plain=likely[-1, index])
        if not (own and is_default):
            possible = [lists[row] for row in np.argsort(list_excess, kind="stable") if list_excess[row] < math.inf]
            codes = _with_unlikely_lists(column, codes, possible)
        is_plain_alike = likely[-1, index] and all(value == str(code) for value, code in codes.items())
        if codes and not is_plain_alike:
            found[index] = ValueCodes(codes, plain_excess < math.inf and not _renumbers(codes))
    return found


def _as_stated(columns: list[ModelColumn], lists: list[Codes], stated: Sequence[str]) -> dict[int, ValueCodes]:
    """Give the lists, in order, to the columns that the user named."""
    # LightGBM writes a space in a column's name as an underscore.
    wanted = {name.strip().replace(" ", "_").casefold() for name in stated}
    if unknown := sorted(wanted - {column.name.casefold() for column in columns}):
        raise InvalidValueError(f"has no column {unknown[0]!r:.60}")
    indices = [index for index, column in enumerate(columns) if column.name.casefold() in wanted]
    if len(indices) != len(lists):
        raise InvalidValueError(f"had {len(lists)} pandas categories, but {len(indices)} are named")
    for index, codes in zip(indices, lists, strict=True):
        if math.isinf(_misfit(codes, columns[index])):
            raise InvalidValueError(f"had values in {columns[index].name} that are no codes of that pandas category")
    return {index: ValueCodes(codes, takes_numbers=False) for index, codes in zip(indices, lists, strict=True)}


def codes_by_column(
    columns: list[ModelColumn], stored: list[list[Any]], stated: Sequence[str] = ()
) -> dict[int, ValueCodes]:
    """Match the `stored` lists of values to the columns, or give them to the columns that the user has `stated`."""
    lists = list(map(_codes, stored))
    if stated:
        return _as_stated(columns, lists, stated)
    return _matched(columns, lists) if lists else {}
