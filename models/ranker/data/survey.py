"""A first pass over the logs, which decides the model's inputs."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from skydew.errors import InvalidValueError, naming
from skydew.models.ranker.recipe import Inputs
from skydew.ranking.candidates.table import CandidateTable
from skydew.ranking.features.extras import category, given_extras, is_numeral, means_no_number
from skydew.ranking.features.flights import FLIGHT_CONTEXT, FLIGHT_COSTS
from skydew.ranking.features.relative import MONOTONE_ROLES, RELATIVE_ROLES
from skydew.ranking.features.spec import FeatureSpec, Kind
from skydew.ranking.places.gazetteer import tidy
from skydew.ranking.search_log import LoggedSearch

_log = logging.getLogger(__name__)
_MAX_VALUES = 5000
_MAX_EXTRAS = 2000
# Text that is rarer than this among numbers is a slip, not a code.
_STRAY_SHARE = 0.01
# Flight APIs send amounts as text.
_DECIMAL = re.compile(r"\s*[-+]?[0-9]+\.[0-9]+\s*")


@dataclass
class _Extra:
    """What the logs hold of one feature."""

    values: Counter[str] = field(default_factory=Counter)
    numbers: int = 0
    numerals: int = 0
    """The count of whole numbers in text, which may be codes."""
    words: int = 0
    first_word: str = ""
    lengths: set[int] = field(default_factory=set)

    def add(self, value: Any, where: str) -> None:
        if isinstance(value, list):
            self.lengths.update([len(value)] if value else [])
            return
        if not isinstance(value, str) or _DECIMAL.fullmatch(value):
            self.numbers += 1
        elif not means_no_number(value):
            if is_numeral(value):
                self.numerals += 1
            else:
                self.words += 1
                self.first_word = self.first_word or f"{value!r:.60} at {where}"
        if isinstance(value, str) or float(value).is_integer():
            self.values[category(value)] += 1
            # An id-like feature must not make memory grow with the logs.
            if len(self.values) > 4 * _MAX_VALUES:
                self.values = Counter(dict(self.values.most_common(_MAX_VALUES)))

    def kind(self, name: str, has_direction: bool) -> Kind:
        """Decide whether the feature is a number, a category or a vector, and warn where that is in doubt."""
        if self.lengths:
            if len(self.lengths) > 1 or self.numbers or self.words:
                raise InvalidValueError(f"{name} is a vector, but not always of one length; leave a missing one null")
            return "vector"
        if self.numerals and not (self.numbers or self.words):
            if has_direction:
                return "number"
            advice = "send amounts as numbers, or list it in data.categories to confirm that"
            _log.warning("%s holds whole numbers as text, so it is a category; %s", name, advice)
        if not (self.numbers and self.words):
            return "number" if self.numbers else "category"
        found = f"{name} holds {self.numbers:,} numbers, but also text such as {self.first_word}"
        if self.words < _STRAY_SHARE * self.numbers:
            raise InvalidValueError(f"{found}; mend that, or list the feature in data.categories")
        _log.warning("%s, so it is a category; list it in data.categories to confirm that", found)
        return "category"


def _commonest(counts: Counter[str]) -> list[str]:
    return sorted(value for value, _ in counts.most_common(_MAX_VALUES))


def _count_flights(search: LoggedSearch, values: dict[str, Counter[str]]) -> None:
    for each in search.candidates:
        if each.destination and each.outbound:
            values["place"][tidy(each.outbound.destination or each.destination)] += 1
            for carrier in (each.outbound.carrier, each.inbound and each.inbound.carrier):
                for code in [carrier] if isinstance(carrier, str) else carrier or ():
                    values["carrier"][tidy(code)] += 1


def _spec(flights: dict[str, Counter[str]], found: dict[str, _Extra], inputs: Inputs) -> FeatureSpec:
    directed = {*inputs.lower_is_better, *inputs.higher_is_better}
    kinds = {
        name: "category" if name in inputs.categories else found[name].kind(name, name in directed)
        for name in sorted(found)
    }
    context, costs = (list(FLIGHT_CONTEXT), list(FLIGHT_COSTS)) if flights else ([], [])
    categories = {name: _commonest(flights[name]) for name in ("place", "carrier") if flights}
    lengths = {name: min(found[name].lengths) for name, kind in kinds.items() if kind == "vector"}
    for name, kind in kinds.items():
        if name in directed:
            if kind != "number":
                raise InvalidValueError(f"{name} is a {kind}, and only a number can be lower or higher")
            lower = name in inputs.lower_is_better
            costs.append(f"extra.{name}" if lower else f"negated.{name}")
            if name.startswith("candidate."):
                costs += [f"{role}.{name}" if lower else f"negated_{role}.{name}" for role in MONOTONE_ROLES]
            context.append(f"known.{name}")
        elif kind == "category":
            categories[f"extra.{name}"] = _commonest(found[name].values)
        elif kind == "vector":
            context += [*(f"element{index}.{name}" for index in range(lengths[name])), f"known.{name}"]
        else:
            relative = ("log", *RELATIVE_ROLES) if name.startswith("candidate.") else ()
            context += [f"{role}.{name}" for role in ("extra", "known", *relative)]
    return FeatureSpec(
        flights=bool(flights), context=context, costs=costs, categories=categories, extras=kinds, lengths=lengths
    )


def survey(searches: Iterable[tuple[str, LoggedSearch]], inputs: Inputs) -> FeatureSpec:
    """Decide a model's inputs from its logs. Each search comes in a pair, after its file and line."""
    flights: dict[str, Counter[str]] = defaultdict(Counter)
    found: dict[str, _Extra] = defaultdict(_Extra)
    for where, search in searches:
        _count_flights(search, flights)
        with naming(where):
            candidates, query, user = search.parts()
            given = given_extras(CandidateTable.of(candidates), query, user)
        for name, values in given.items():
            if inputs.features is not None and name not in inputs.features:
                continue
            for value in values:
                if value is not None:
                    found[name].add(value, where)
        if len(found) > _MAX_EXTRAS:
            raise InvalidValueError(f"the logs hold over {_MAX_EXTRAS} features; list the useful ones in data.features")
    for key in Inputs.model_fields:
        if missing := sorted(set(getattr(inputs, key) or ()) - found.keys()):
            raise InvalidValueError(f"data.{key} names {missing[0]}, which has no value in the logs")
    if not flights and not found:
        raise InvalidValueError("the logs hold neither flights (origin, destination, price, outbound) nor features")
    return _spec(flights, found, inputs)
