"""What a query's places mean: codes, or names such as `Crete`, `Haneda` and `Paris, Texas`."""

import re
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from skydew.ranking.places.directory import NamedPlace, directory, plain, without_airport_words
from skydew.ranking.places.gazetteer import as_code, is_known, tidy
from skydew.ranking.places.regions import NAMES_LIKE_CODES

# A bracket parts two names, unless it holds a code.
_PARTS = re.compile(r"[,;]|\((?![A-Z]{3}\))|(?<!\([A-Z]{3})\)")
_WITH_CODE = re.compile(r"(.*)\(([A-Z]{3})\)")
_ANYWHERE = frozenset({"any", "anywhere", "everywhere", "any place", "anyplace"})
# A namesake with this share of the traffic of the likeliest one might as well be meant.
_RIVAL_SHARE = 0.1
_MAJOR_TRAFFIC = 0.1
_MOST_OUTER_WORDS = 3
_MOST_NAMESAKES = 20
_MOST_SUGGESTIONS = 8
_SEARCHED_NAMES = 500


class Reading(NamedTuple):
    """One place of a query, with all that it may mean."""

    text: str
    namesakes: tuple[NamedPlace, ...]
    """The likeliest comes first. There are none for an unknown place."""
    is_guess: bool = False
    """Whether even the likeliest is doubtful: it has no scheduled flights, or is minor and fits only in part."""

    @property
    def rivals(self) -> list[NamedPlace]:
        """List the other namesakes that are busy enough to be meant."""
        likeliest, *others = self.namesakes
        return [each for each in others if each.traffic >= _RIVAL_SHARE * likeliest.traffic]


@lru_cache(maxsize=4096)
def plain_code(text: str) -> str | None:
    """Give the code that a text is, or None if it may be a name. That takes no directory.

    `Goa` and `USA` are names, though GOA and USA are also airports.
    """
    code = as_code(text)
    is_name = code in NAMES_LIKE_CODES and (not text.isupper() or code == "USA")
    return code if is_known(code) and not is_name else None


def means_anywhere(text: str) -> bool:
    """Tell whether a text asks for no place in particular. ANY, in capitals, is an airport."""
    return text != "ANY" and text.strip().casefold() in _ANYWHERE


def _coded(code: str) -> NamedPlace:
    return directory().by_code.get(code) or NamedPlace("region", code, (code,))


def _distinct(places: list[NamedPlace]) -> list[NamedPlace]:
    """Order namesakes, with regions first and then by traffic, and drop those that are another name for the same place.

    So New York is the city, and not its state, and Panama the country.
    """
    kept: list[NamedPlace] = []
    by_kind = sorted(places, key=lambda each: (("region", "city", "state", "airport").index(each.kind), -each.traffic))
    for each in by_kind[:_MOST_NAMESAKES]:
        if not any(other.overlaps(each) and (other.kind != each.kind or other.codes == each.codes) for other in kept):
            kept.append(each)
    return sorted(kept, key=lambda each: (each.kind != "region", -each.traffic))


def _airports_with_words(name: str) -> list[NamedPlace]:
    found = [directory().airports_by_word.get(word, []) for word in name.split()]
    return sorted(set(found[0]).intersection(*found[1:])) if found else []


def _by_name(text: str) -> Reading:
    """Look up one name, in each index. A sure index that has it comes before a less sure one."""
    known = directory()
    name = plain(text).removeprefix("anywhere in ").removeprefix("the ")
    short = without_airport_words(name)
    sure = known.names.get(name) or known.names.get(short, [])
    # Roma is Rome, though a small town has that as its own name.
    busiest = max((each.traffic for each in sure), default=0)
    foreign = [each for each in known.foreign_names.get(name, []) if busiest < _RIVAL_SHARE * each.traffic]
    found = _distinct([*sure, *foreign])
    in_part = [] if found else _distinct(_airports_with_words(short))
    minor = _distinct(known.minor_names.get(name, []))
    is_guess = not found and not (in_part and in_part[0].traffic > _MAJOR_TRAFFIC)
    others = [each for each in minor if not any(map(each.overlaps, found))]
    return Reading(text, (*found, *in_part, *others), is_guess)


def _by_name_or_code(text: str) -> Reading:
    """Look up a code, which may be followed by a word such as `airport`, or else a name."""
    short = without_airport_words(plain(text))
    code = plain_code(text) or (len(short) == 3 and plain_code(short))
    return Reading(text, (_coded(code),)) if code else _by_name(text)


def _lies_in(inner: NamedPlace, outer: Reading) -> bool:
    if plain(outer.text) in (plain(inner.state), plain(inner.state_code), plain(inner.city)):
        return True
    regions = (each for each in outer.namesakes if each.kind in ("region", "state"))
    # Basel's airport is in another country than Basel.
    return any(inner.country in each.codes or each.overlaps(inner) for each in regions)


def _within(inner: Reading, outer: Reading) -> Reading | None:
    """Read `Paris` and `Texas` as one place, or give None if they are two."""
    text = f"{inner.text}, {outer.text}"
    if whole := directory().names.get(plain(text)):
        return Reading(text, tuple(_distinct(whole)))
    if not (inner.namesakes and plain(outer.text)) or (inner.text.isupper() and plain_code(inner.text)):
        return None
    likeliest = inner.namesakes[0]
    found = tuple(each for each in inner.namesakes if _lies_in(each, outer))
    # "Rome, New York" lists two large cities, though that state has a Rome too.
    is_list = all(
        each.namesakes and each.namesakes[0].kind == "city" and each.namesakes[0].traffic > _MAJOR_TRAFFIC
        for each in (inner, outer)
    )
    return Reading(text, found) if found and (likeliest in found or not is_list) else None


def _without_commas(text: str) -> list[Reading]:
    """Read a name, which may end with where it lies, or several codes with spaces between them."""
    whole = _by_name_or_code(text)
    words = text.split()
    if (whole.namesakes and not whole.is_guess) or len(words) < 2:
        return [whole]
    for count in range(1, min(len(words), _MOST_OUTER_WORDS + 1)):
        inner, outer = (_by_name_or_code(" ".join(part)) for part in (words[:-count], words[-count:]))
        if narrowed := _within(inner, outer):
            return [narrowed._replace(text=text)]
    if not whole.namesakes and all(len(word) == 3 and is_known(tidy(word)) for word in words):
        return [Reading(word, (_coded(tidy(word)),)) for word in words]
    return [whole]


def _with_code(text: str) -> NamedPlace | None:
    """Read a name that ends with its code, as in `Bangkok (BKK)`. The name says if the city or the airport is meant."""
    found = _WITH_CODE.fullmatch(text)
    if not (found and (code := plain_code(found[2]))):
        return None
    airport = directory().airports.get(code)
    return airport if airport and plain(airport.name) == plain(found[1]) else _coded(code)


@lru_cache(maxsize=4096)
def read_places(text: str) -> tuple[Reading, ...]:
    """Read one entry of a query's places. What follows a comma says where a place lies, or else is another place."""
    readings: list[Reading] = []
    for part in filter(None, map(str.strip, _PARTS.split(text))):
        if labelled := _with_code(part):
            # In "Paris, France (CDG)", the code says which of Paris's airports is meant.
            if readings and any(each.kind == "city" and each.overlaps(labelled) for each in readings[-1].namesakes):
                readings.pop()
            readings.append(Reading(part, (labelled,)))
            continue
        first, *others = _without_commas(part)
        if readings and (narrowed := _within(readings[-1], first)):
            readings[-1:] = [narrowed, *others]
        else:
            readings += [first, *others]
    return tuple(readings) or (Reading(text, ()),)


def suggestions(text: str) -> list[str]:
    """List the titles of the busiest places whose names start with a text."""
    start = plain(text)
    if not start:
        return []
    fitting = islice(directory().names.starting_with(start), _SEARCHED_NAMES)
    found = [(name != start, -each.traffic, each) for name, places in fitting for each in _distinct(places)]
    return list(dict.fromkeys(each.title for *_, each in sorted(found)))[:_MOST_SUGGESTIONS]
