"""`skydew evaluate` for rankers: a bundle's order on logged searches, beside cheapest first."""

from array import array
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from skydew.errors import InvalidValueError, naming
from skydew.models.ranker.logs import read_logs
from skydew.models.ranker.metrics import NAMES, estimates, search_metrics
from skydew.ranking.constraints import broken
from skydew.ranking.ranker import Ranker


def evaluate(ranker: Ranker, logs: Sequence[Path], kind: str = "all") -> dict[str, Any]:
    """Both orders put the candidates that meet the query first, as `/rank` does."""
    seen = {"model": array("d"), "cheapest first": array("d")}
    searches = 0
    for where, search in read_logs(logs):
        if kind != "all" and search.kind not in (kind, None):
            continue
        searches += 1
        with naming(where):
            offers, gains, (candidates, query, user) = search.offers(), search.gains(), search.parts()
            if offers is None and ranker.spec.flights:
                raise InvalidValueError("the search has only features, but this bundle ranks flights")
            if not gains.any():
                continue
            orders = {"model": ranker.score(candidates, query, user, offers)[0]}
        if offers is not None:
            orders["cheapest first"] = -np.log(offers.price)
            unmet = broken(offers, query) > 0
            orders = {name: scores - unmet * (np.ptp(scores) + 1) for name, scores in orders.items()}
        for name, scores in orders.items():
            seen[name].extend(search_metrics(scores, gains))
    if not seen["model"]:
        raise InvalidValueError(f"none of the {searches} searches has a click, a booking or a relevance")
    tables = {name: np.reshape(values, (-1, len(NAMES))) for name, values in seen.items() if values}
    if len(seen["model"]) == len(seen["cheapest first"]):
        tables["difference"] = tables["model"] - tables["cheapest first"]
    orders_found = {name: {k: v._asdict() for k, v in estimates(table).items()} for name, table in tables.items()}
    return {"searches": searches, "scored": len(tables["model"]), "orders": orders_found}
