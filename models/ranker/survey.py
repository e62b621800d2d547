"""A first pass over the logs, which decides the model's inputs."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from skydew.errors import InvalidValueError
from skydew.models.ranker.logs.search import Search
from skydew.ranking.features import FeatureSpec, Kind, category, given_extras
from skydew.ranking.flight_features import flight_features
from skydew.ranking.offers import Offers
from skydew.ranking.places import tidy
from skydew.ranking.request import Candidate, Outbound, Query, User

_MAX_VALUES = 5000
_MAX_EXTRAS = 2000


def _flight_columns() -> tuple[list[str], list[str]]:
    offers = Offers([Candidate("", "PEK", "NRT", 1.0, Outbound(departure="2027-01-01"))], Query(), [0])
    context, costs = flight_features(offers, Query(), User())
    return list(context), list(costs)


def _commonest(counts: Counter[str]) -> list[str]:
    return sorted(value for value, _ in counts.most_common(_MAX_VALUES))


def survey(searches: Iterable[Search], wanted: list[str] | None) -> FeatureSpec:
    """`wanted` names the extra features to declare; None declares all. One with any text is a category."""
    values: dict[str, Counter[str]] = defaultdict(Counter)
    extras: dict[str, Kind] = {}
    wanted = wanted and [name.casefold() for name in wanted]
    for search in searches:
        for each in search.candidates:
            if each.destination and each.outbound:
                values["place"][tidy(each.destination)] += 1
                for carrier in (each.outbound.carrier, each.inbound and each.inbound.carrier):
                    for code in [carrier] if isinstance(carrier, str) else carrier or ():
                        values["carrier"][tidy(code)] += 1
        for scope, objects in given_extras(*search.parts()).items():
            for key, value in (item for each in objects for item in each.items()):
                name = f"{scope}.{key}"
                if value is None or (wanted is not None and name not in wanted):
                    continue
                extras[name] = "category" if isinstance(value, str) else extras.get(name, "number")
                if isinstance(value, str) or float(value).is_integer():
                    counts = values[f"extra.{name}"]
                    counts[category(value)] += 1
                    # An id-like feature must not make memory grow with the logs.
                    if len(counts) > 4 * _MAX_VALUES:
                        values[f"extra.{name}"] = Counter(dict(counts.most_common(_MAX_VALUES)))
        if len(extras) > _MAX_EXTRAS:
            raise InvalidValueError(f"the logs hold over {_MAX_EXTRAS} features; list the useful ones in data.features")
    if missing := sorted(set(wanted or []) - extras.keys()):
        raise InvalidValueError(f"data.features names {missing[0]}, which has no value in the logs")
    flights = "place" in values
    if not flights and not extras:
        raise InvalidValueError("the logs hold neither flights (origin, destination, price, outbound) nor features")
    extras = dict(sorted(extras.items()))
    context, costs = _flight_columns() if flights else ([], [])
    context += [f"{role}.{name}" for name, kind in extras.items() if kind == "number" for role in ("extra", "known")]
    names = ["place", "carrier"] * flights + [f"extra.{name}" for name, kind in extras.items() if kind == "category"]
    categories = {name: _commonest(values[name]) for name in names}
    return FeatureSpec(flights=flights, context=context, costs=costs, categories=categories, extras=extras)
