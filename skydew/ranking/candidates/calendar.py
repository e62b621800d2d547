"""Plainly spelt ISO 8601 times, read all at once as minutes since 1970.

NumPy's own cast from text is not used: in an array of over 500, a date such as 30 February crashes the process.
"""

import re
from datetime import date

import numpy as np
from numpy.typing import NDArray

from skydew.ranking.columns import Column

DAY = 1440
FIRST_YEAR, LAST_YEAR = 1970, 2199
PLAIN_TIME = re.compile(rb"\d{4}-\d\d-\d\d(?P<hour>[T ]\d\d:\d\d(?::\d\d)?)?")
PLAIN_TEXT = np.dtype("S19")

_EPOCH = date(FIRST_YEAR, 1, 1).toordinal()
_MONTHS = np.arange(f"{FIRST_YEAR}-01", f"{LAST_YEAR + 1}-02", dtype="datetime64[M]")
# In days since 1970. The last is where the last year ends.
_MONTH_STARTS = _MONTHS.astype("datetime64[D]").astype(np.float64)
_MONTH_LENGTHS = np.diff(_MONTH_STARTS).astype(np.uint16)
DAY_COUNT = int(_MONTH_STARTS[-1])
# Where the century, the year, the month, the day, the hour, the minute and the second begin.
_TENS = np.array([0, 2, 5, 8, 11, 14, 17])
_LEAST = np.array([0, 0, 1, 1, 0, 0, 0], np.uint8)[:, None]
_LEEWAY = np.array([99, 99, 11, 30, 23, 59, 59], np.uint8)[:, None]


def day_number(day: date) -> int:
    """Count the days since 1 January 1970."""
    return day.toordinal() - _EPOCH


def two_digits(texts: NDArray[np.bytes_], tens: NDArray[np.intp]) -> NDArray[np.uint8]:
    """Read the numbers of two digits that begin at some places, as [places, texts]. Past a text's end they are 0."""
    # A digit's value is in its low four bits.
    digits = (texts.view(np.uint8) & 15).ravel()
    numbers = digits * 10
    numbers[:-1] += digits[1:]
    return np.asarray(numbers.reshape(-1, texts.itemsize).T[tens])


def plain_minutes(texts: NDArray[np.bytes_]) -> Column:
    """Read texts of the type `PLAIN_TEXT` that match `PLAIN_TIME`. A bare date counts as midnight.

    A time that does not exist, or lies outside the years, raises a `ValueError`.
    """
    # The numbers are unsigned, so one that is too low wraps round, and is caught as too high.
    parts = two_digits(texts, _TENS) - _LEAST
    if np.count_nonzero(parts > _LEEWAY):
        raise ValueError("no such time")
    century, year, month, day, hour, minute, second = parts.astype(np.uint16)
    years = 100 * century + year - FIRST_YEAR
    if np.count_nonzero(years > LAST_YEAR - FIRST_YEAR):
        raise ValueError("outside the years")
    months = (12 * years + month).astype(np.intp)
    if np.count_nonzero(day >= _MONTH_LENGTHS[months]):
        raise ValueError("no such day")
    minutes = DAY * (_MONTH_STARTS[months] + day) + (60 * hour + minute) + second / 60
    return np.asarray(minutes.reshape(texts.shape))
