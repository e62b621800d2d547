"""Warnings of the codes in a search that stand for nothing.

A real airport or airline that the model never met is no fault: it is ranked by its other fields.
"""

from collections.abc import Collection, Mapping
from string import ascii_uppercase, digits

from skydew.answers import Notice
from skydew.ranking.candidates.constraints import place_ends
from skydew.ranking.candidates.offers import Offers, listing
from skydew.ranking.places.gazetteer import tidy
from skydew.ranking.request import Query, User

_SIGNS = ascii_uppercase + digits
_AIRLINE_CODES = frozenset(first + second for first in _SIGNS for second in _SIGNS if not (first + second).isdigit())


def unknown_codes(offers: Offers, query: Query, user: User, learnt: Mapping[str, Collection[str]]) -> list[Notice]:
    """Warn of the offers' unknown places, and of what is no airline's code. `learnt` are the model's own categories."""
    warnings = []
    ends = place_ends(offers, "excluded_places")
    codes = {each.city for end in ends for each in end.distinct if not each.country}
    if codes and (places := sorted(codes.difference(learnt.get("place", ())))):
        effect = "it has no distance or time zone, and may lie in any known place"
        warnings.append(
            Notice("unknown_place", f"an offer's {listing(places)} is no known airport or city, so {effect}")
        )

    offered = set(offers.carriers.codes)
    if carriers := sorted([code for code in offered - _AIRLINE_CODES if _is_no_airline(code, learnt)]):
        message = f"an offer's carrier {listing(carriers)} is no two-character airline code, so it counts as unknown"
        warnings.append(Notice("unknown_carrier", message))
    for field, texts in (("exclude_carriers", query.exclude_carriers), ("preferred_carriers", user.preferred_carriers)):
        named = [code for code in map(tidy, texts or ()) if code not in offered and _is_no_airline(code, learnt)]
        if unmatched := [code for code in named if code not in offers.carriers.operators]:
            message = f"{listing(unmatched)} in {field} is no two-character airline code, and matches no offer"
            warnings.append(Notice("unknown_carrier", message))
    return warnings


def _is_no_airline(code: str, learnt: Mapping[str, Collection[str]]) -> bool:
    return code not in _AIRLINE_CODES and code not in learnt.get("carrier", ())
