"""Places by name, from OpenTravelData's table, which the package `neobase` carries.

That table says how well each airport is connected, and so tells London from London, Ontario.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from importlib.resources import files
from itertools import count
from operator import itemgetter
from typing import Literal, NamedTuple
from unicodedata import normalize

import msgspec

from skydew.ranking.places.continents import CONTINENTS
from skydew.ranking.places.gazetteer import airport_only, known_places, known_regions, place
from skydew.ranking.places.packed import PackedList, PackedTable
from skydew.ranking.places.regions import COUNTRY_NAMES, REGIONS

_COLUMNS = (
    *("iata_code", "location_type", "name", "alt_name_section", "page_rank", "city_code_list", "city_name_list"),
    *("adm1_name_utf", "iso31662", "country_code", "country_name", "envelope_id"),
)
# Other names are written as language|name|flags, with = between them.
_ENGLISH_NAME = re.compile(r"=(?:en|abbr)\|([^|]+)")
_ANY_NAME = re.compile(r"=(?!wkdt|link|post|unlc|iata|icao|faac)[^|]*\|([^|]+)")
_UNSPOKEN = re.compile(r"[\u0300-\u036f'’ʻ.]")
_WORD = re.compile(r"[^\W_]+")
_SAME_WORDS = {"saint": "st", "sankt": "st", "ft": "fort", "mt": "mount"}
_AIRPORT_WORDS = frozenset({"airport", "airports", "international", "intl", "regional", "municipal"})
_STATE_WORDS = frozenset({"state", "province", "prefecture", "region", "governorate", "county", "of"})
_NO_NAMES = frozenset({"", "north", "south", "east", "west", "city", "central", "capital", "island", "new"})
_TITLED_BY_STATE = ("US", "CA", "AU")
# The cities above this, about a thousand, are also known by their names in other languages.
_WELL_KNOWN = 0.025


class NamedPlace(NamedTuple):
    """What a name may mean. A region is a continent, a country or an entry of `REGIONS`."""

    kind: Literal["region", "state", "city", "airport"]
    name: str
    codes: tuple[str, ...]
    traffic: float = 0.0
    """Its PageRank in the network of scheduled flights, up to 1, or that of its busiest airport."""
    country: str = ""
    state: str = ""
    state_code: str = ""
    city: str = ""

    @property
    def title(self) -> str:
        """Spell it so that it is told from its namesakes."""
        if self.kind == "airport":
            return f"{self.name} ({self.codes[0]})"
        state = self.state if self.country in _TITLED_BY_STATE and self.kind == "city" else ""
        return ", ".join(filter(None, (self.name, state, directory().countries.get(self.country))))

    @property
    def wanted(self) -> frozenset[str]:
        """Spell its codes as `Place.names` does."""
        return frozenset(self.codes if self.kind == "city" else map(airport_only, self.codes))

    def overlaps(self, other: "NamedPlace") -> bool:
        """Tell whether either lies in the other, by any of its airports."""
        return self._holds_any_of(other) or other._holds_any_of(self)

    def _holds_any_of(self, other: "NamedPlace") -> bool:
        codes = set(self.codes)
        return any(not codes.isdisjoint(place(code).names) for code in other.codes)


_PLACE_DECODER = msgspec.msgpack.Decoder(NamedPlace)


class _Row(NamedTuple):
    """A city or an airport of the table."""

    code: str
    types: str
    name: str
    other_names: str
    page_rank: str
    city_codes: str
    city_names: str
    state: str
    state_code: str
    country: str
    country_name: str
    former: str

    @property
    def traffic(self) -> float:
        return float(self.page_rank or 0)

    def as_place(self, kind: Literal["city", "airport"], codes: tuple[str, ...], traffic: float) -> NamedPlace:
        city = self.city_names.partition("=")[0]
        # A row that is both a city and its airport has the airport's name.
        name = (city if kind == "city" and "A" in self.types else self.name).partition(",")[0].strip('"')
        return NamedPlace(kind, name, codes, traffic, self.country, self.state, self.state_code, city)


def plain(name: str) -> str:
    """Spell a name as the directory keeps it: in lower case, without accents, punctuation or a leading article."""
    words = _WORD.findall(_UNSPOKEN.sub("", normalize("NFKD", name.replace("&", " and ")).casefold()))
    return " ".join([_SAME_WORDS.get(word, word) for word in words]).removeprefix("the ")


def _without(name: str, words: frozenset[str]) -> str:
    return " ".join([word for word in name.split() if word not in words])


def without_airport_words(name: str) -> str:
    """Leave out of a plain name the words that any airport may have, such as `international`."""
    return _without(name, _AIRPORT_WORDS)


def _rows() -> Iterator[_Row]:
    with files("neobase").joinpath("optd_por_public.csv").open(encoding="utf-8") as file:
        chosen = itemgetter(*map(next(file).split("^").index, _COLUMNS))
        rows = (_Row(*chosen(line.split("^"))) for line in file)
        yield from (row for row in rows if not row.former)


def _city_codes(code: str, airports: list[NamedPlace]) -> tuple[str, ...]:
    """Give a city's own code, with those of its airports where the gazetteer finds none of them by that code."""
    own = [code] if code in known_places() else []
    served = [each for each in airports if each.traffic]
    if any(code in place(each.codes[0]).names for each in served):
        return (code,)
    return (*own, *(each.codes[0] for each in served))


class _Draft:
    """The indices of a `Directory`, as they are collected from the table."""

    def __init__(self) -> None:
        self.names: dict[str, list[NamedPlace]] = {}
        self.foreign_names: dict[str, list[NamedPlace]] = {}
        self.minor_names: dict[str, list[NamedPlace]] = {}
        self.airports_by_word: dict[str, list[NamedPlace]] = {}
        self.airports: dict[str, NamedPlace] = {}
        self.by_code: dict[str, NamedPlace] = {}
        self.countries: dict[str, str] = {}

        cities = []
        airports: dict[str, list[NamedPlace]] = defaultdict(list)
        for row in _rows():
            if row.country_name != row.country:
                self.countries[row.country] = row.country_name.removeprefix("The ").strip()
            if "A" in row.types and row.code in known_places():
                airport = self._add_airport(row)
                for city in row.city_codes.split(","):
                    airports[city].append(airport)
            if "C" in row.types:
                cities.append(row if row.page_rank else row._replace(other_names=""))
        for row in cities:
            self._add_city(row, airports[row.code])
        for code in known_places().keys() - self.by_code.keys():
            self.by_code[code] = NamedPlace("city", code, (code,), country=place(code).country)
        self._add_states()
        self._add_regions()

    @staticmethod
    def _add(index: dict[str, list[NamedPlace]], names: Iterable[str], meant: NamedPlace) -> None:
        for name in set(names) - _NO_NAMES:
            index.setdefault(name, []).append(meant)

    def _add_airport(self, row: _Row) -> NamedPlace:
        airport = row.as_place("airport", (row.code,), row.traffic)
        self.airports[row.code] = self.by_code[row.code] = airport
        if not airport.traffic:
            self._add(self.minor_names, [plain(airport.name)], airport)
            return airport
        names = {plain(name) for name in {airport.name, *_ENGLISH_NAME.findall("=" + row.other_names)}}
        short = set(map(without_airport_words, names))
        city_words = frozenset(plain(airport.city).split())
        self._add(self.names, {*names, *short, *(_without(name, city_words) for name in short)}, airport)
        self._add(self.airports_by_word, city_words.union(*map(str.split, short)), airport)
        return airport

    def _add_city(self, row: _Row, airports: list[NamedPlace]) -> None:
        if not (codes := _city_codes(row.code, airports)):
            return
        # A city's own rank also counts its railway station.
        city = row.as_place("city", codes, max((each.traffic for each in airports), default=0))
        if row.code in codes and (row.code not in self.by_code or self.by_code[row.code].kind != "city"):
            self.by_code[row.code] = city
        names = {plain(name) for name in {city.name, *_ENGLISH_NAME.findall("=" + row.other_names)}}
        self._add(self.names if city.traffic else self.minor_names, names, city)
        if city.traffic > _WELL_KNOWN:
            foreign = set(map(plain, set(_ANY_NAME.findall("=" + row.other_names))))
            self._add(self.foreign_names, foreign - names, city)

    def _add_states(self) -> None:
        states: dict[tuple[str, str], list[NamedPlace]] = defaultdict(list)
        for each in self.airports.values():
            states[each.country, each.state].append(each)
        for (country, name), members in states.items():
            codes = tuple(each.codes[0] for each in members)
            traffic = max(each.traffic for each in members)
            if short := _without(plain(name), _STATE_WORDS):
                has_city = any(
                    each.kind == "city" and each.country == country for each in self.names.get(plain(name), ())
                )
                state = NamedPlace("state", f"{name} State" if has_city else name, codes, traffic, country)
                names = plain(name), plain(state.name), short, f"{short} state"
                self._add(self.names if traffic else self.minor_names, names, state)

    def _add_regions(self) -> None:
        busiest: dict[str, float] = defaultdict(float)
        for each in self.airports.values():
            for code in place(each.codes[0]).names:
                busiest[code] = max(busiest[code], each.traffic)
        countries = {code: name for code, name in self.countries.items() if code in known_regions()}
        regions: dict[tuple[str, ...], tuple[str, ...]]
        regions = {(name, *COUNTRY_NAMES.get(code, ())): (code,) for code, name in countries.items()}
        regions |= {(name.title(),): (name,) for name in CONTINENTS}
        coded = len(regions)
        regions |= {tuple(names.split("/")): tuple(codes.split()) for names, codes in REGIONS.items()}
        for number, (names, codes) in enumerate(regions.items()):
            region = NamedPlace("region", names[0], codes, max(busiest[code] for code in codes))
            self._add(self.names, map(plain, names), region)
            if number < coded:
                self.by_code[codes[0]] = region


class Directory:
    """The places that each plain name may mean, in three indices from the surest to the least sure.

    Every front holds one, so it is packed: the indices hold places by number, and a place is made when first needed.
    """

    def __init__(self, draft: _Draft) -> None:
        numbers: dict[NamedPlace, int] = defaultdict(count().__next__)

        def by_name(index: dict[str, list[NamedPlace]]) -> PackedTable[list[NamedPlace]]:
            numbered = {name: [numbers[each] for each in places] for name, places in index.items()}
            return PackedTable(numbered, lambda found: list(map(self._place, found)))

        def by_code(index: dict[str, NamedPlace]) -> PackedTable[NamedPlace]:
            return PackedTable({code: numbers[each] for code, each in index.items()}, self._place)

        self.names = by_name(draft.names)
        """The English and the official names of regions, and of the places that have scheduled flights."""
        self.foreign_names = by_name(draft.foreign_names)
        self.minor_names = by_name(draft.minor_names)
        """The names of the places that have no scheduled flights."""
        self.airports_by_word = by_name(draft.airports_by_word)
        self.airports = by_code(draft.airports)
        self.by_code = by_code(draft.by_code)
        """What each code means in a query, where a city comes before its airport of the same code."""
        self.countries = PackedTable(draft.countries, str)
        self._packed_places = PackedList(list(map(msgspec.msgpack.encode, numbers)))
        self._places: dict[int, NamedPlace] = {}

    def _place(self, number: int) -> NamedPlace:
        if number not in self._places:
            self._places[number] = _PLACE_DECODER.decode(self._packed_places[number])
        return self._places[number]


@cache
def directory() -> Directory:
    """Load the directory. That takes a moment, so a query that holds only codes does without it."""
    return Directory(_Draft())
