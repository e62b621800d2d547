"""Airports and cities by IATA code, countries by ISO 3166 code, and continents by name.

A code such as DFW names both a city and one of its airports. In a query it means the city, and on an offer the airport.
"""

import csv
import sys
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib.resources import files
from math import asin, cos, nan, radians, sin, sqrt
from operator import itemgetter
from typing import NamedTuple
from unicodedata import normalize

from skydew.ranking.places.continents import CONTINENTS, continents_of

EARTH_KM = 6371.0
# In lower case, so that no tidy text ends with it.
_ONLY = " airport"
# Sold under these city codes, though IATA's list of multi-airport cities leaves them out.
_ALSO_IN_CITY = """NYC:EWR WAS:BWI ORL:MCO,SFB DTT:DTW MKC:MCI PHX:AZA FMY:RSW SAC:SMF CMH:LCK SEA:BFI YMQ:YUL,YHU
YVR:CXH MEX:NLU PTY:PAC SDQ:JBQ SJU:SIG BZE:TZA MDE:EOH SRZ:VVI LON:SEN GLA:PIK PAR:BVA EAP:BSL,MLH FRA:HHN DUS:NRN
VCE:TSF STO:NYO,VST MMA:MMX WAW:WMI BUH:OTP,BBU MOW:ZIA RTW:GSV IZM:ADB BAK:GYD AMM:ADJ CAI:SPX CAS:CMN MLW:ROB NBO:WIL
WDH:ERS GOI:GOX BOM:NMI CMB:RML SIA:XIY CTU:TFU ULN:UBN KUL:SZB SIN:XSP MES:KNO REP:SAI PNH:KTI
YEA:YEG"""
# No airline flies to the airports of these codes, so on an offer too they mean the city.
_ONLY_CITIES = frozenset({"ORL", "MKC", "FMY", "SAC", "SIA", "CAS", "MMA", "RTW", "MES", "REP", "ANK", "BAK", "IZM"})
_ALIASES = {"UK": "GB"} | {name.replace(" ", joint): name for name in CONTINENTS for joint in ("_", "-", "")}
# By time zone: they have ISO codes of their own, but the table has only their states'.
_TERRITORIES = {
    "America/Puerto_Rico": "PR",
    "America/St_Thomas": "VI",
    "Europe/Mariehamn": "AX",
    "Arctic/Longyearbyen": "SJ",
}


class Place(NamedTuple):
    """Where an offer starts or ends."""

    city: str
    names: frozenset[str]
    """The codes that a query finds it by: its own, its city's, country's and continent's, and a city's airports'."""
    latitude: float = nan
    longitude: float = nan
    country: str = ""
    zone: str = ""
    """Its time zone; empty for an unknown place."""


def _read(table: str, *columns: str) -> Iterator[tuple[str, ...]]:
    """Read a table of `airportsdata` by rows. Its own loader holds them all, in memory that is never given back."""
    with files("airportsdata").joinpath(table).open(encoding="utf-8") as file:
        rows = csv.reader(file)
        yield from map(itemgetter(*map(next(rows).index, columns)), rows)


def _cities() -> dict[str, list[str]]:
    cities: dict[str, list[str]] = {}
    for city, airport in _read("iata_macs.csv", "City Code", "Airport Code"):
        cities.setdefault(city, []).append(airport)
    for entry in _ALSO_IN_CITY.split():
        cities.setdefault(entry[:3], []).extend(entry[4:].split(","))
    return cities


@cache
def known_places() -> dict[str, Place]:
    """Load every airport and city, by its code."""
    places = {}
    for code, latitude, longitude, *shared in _read("airports.csv", "iata", "lat", "lon", "country", "tz"):
        if not code:
            continue
        country, zone = map(sys.intern, shared)
        names = frozenset([code, country, _TERRITORIES.get(zone, code), *continents_of(country, zone)])
        places[code] = Place(code, names, float(latitude), float(longitude), country, zone)
    for city, listed in _cities().items():
        members = [code for code in listed if code in places]
        for code in members:
            places[code] = places[code]._replace(city=city, names=places[code].names | {city})
        if members and (city not in places or city in _ONLY_CITIES):
            main = places[city if city in members else members[0]]
            places[city] = main._replace(names=main.names.union(members))
        elif city in places:
            places[city] = places[city]._replace(names=places[city].names | {city + _ONLY})
    return places


@cache
def known_regions() -> frozenset[str]:
    """Give the codes of all countries, and the names of the continents."""
    return frozenset(each.country for each in known_places().values()).union(_TERRITORIES.values(), CONTINENTS)


def is_known(code: str) -> bool:
    """Tell whether a tidy code names a known airport, city, country or continent."""
    return code.removesuffix(_ONLY) in known_places() or code in known_regions()


def airport_only(code: str) -> str:
    """Give what finds an airport in `Place.names`, and not the rest of a city that has the same code."""
    return code + _ONLY if code + _ONLY in place(code).names else code


@lru_cache(maxsize=4096)
def tidy(code: str) -> str:
    """Spell a typed code plainly: in capitals, without full-width letters, outer spaces or a final period."""
    return normalize("NFKC", code).strip().rstrip(".").upper()


def place(code: str) -> Place:
    """Look up a tidy code. An unknown code gives a place that matches only itself."""
    return known_places().get(code) or Place(code, frozenset([code]))


def as_code(text: str) -> str:
    """Spell a query's code as `Place.names` does."""
    code = tidy(text)
    return _ALIASES.get(code, code)


def distance_km(start: Place, end: Place) -> float:
    """Measure the great circle between two places, by the haversine formula. It is NaN if either is unknown."""
    first, second = radians(start.latitude), radians(end.latitude)
    apart = radians(end.longitude - start.longitude)
    haversine = sin((second - first) / 2) ** 2 + cos(first) * cos(second) * sin(apart / 2) ** 2
    return 2 * EARTH_KM * asin(sqrt(min(haversine, 1)))
