"""A vector layer's fields, exact enough to be written again."""

import re
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

Column = NDArray[Any]

_EXACT_AS_FLOAT = 2**53
_ZONE = re.compile(r"(?:Z|[+-]\d\d:\d\d)$")


def _as_text(cell: Any) -> str | None:
    if isinstance(cell, np.ndarray):
        return msgspec.json.encode(cell.tolist()).decode()
    return None if cell is None else cell.hex() if isinstance(cell, bytes) else str(cell)


def exact(values: Column, declared: str, ids: NDArray[np.int64], read_again: Callable[..., Column]) -> Column:
    """pyogrio drops time zones, and gives integers and booleans as floats if any is NULL. Here those are masked."""
    if values.dtype == object:
        return np.array([_as_text(cell) for cell in values], object)
    if declared.startswith("datetime"):
        written = read_again(datetime_as_string=True)
        return written if any(_ZONE.search(cell or "") for cell in written) else values
    if values.dtype.kind != "f" or declared.startswith("float"):
        return values
    whole = np.where(np.abs(values) < _EXACT_AS_FLOAT, values, 0).astype(declared)
    if (rounded := np.abs(values) >= _EXACT_AS_FLOAT).any():
        whole[rounded] = read_again(fids=ids[rounded])
    return np.ma.MaskedArray(whole, np.isnan(values))
