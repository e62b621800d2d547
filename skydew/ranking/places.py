"""Airports and cities by IATA code, and countries by ISO 3166 code.

A code such as DFW names both a city and one of its airports. In a query it means the city, and on an offer the airport.
"""

from collections.abc import Iterable
from functools import cache
from typing import NamedTuple

import airportsdata
import numpy as np
from numpy.typing import NDArray

_EARTH_KM = 6371.0
# Sold under these city codes, though IATA's list of multi-airport cities leaves them out.
_ALSO_IN_CITY = """NYC:EWR WAS:BWI ORL:MCO,SFB DTT:DTW MKC:MCI PHX:AZA FMY:RSW SAC:SMF CMH:LCK SEA:BFI YMQ:YUL,YHU
YVR:CXH MEX:NLU PTY:PAC SDQ:JBQ SJU:SIG BZE:TZA MDE:EOH SRZ:VVI LON:SEN GLA:PIK PAR:BVA EAP:BSL,MLH FRA:HHN DUS:NRN
VCE:TSF STO:NYO,VST MMA:MMX WAW:WMI BUH:OTP,BBU MOW:ZIA RTW:GSV IZM:ADB BAK:GYD AMM:ADJ CAI:SPX CAS:CMN MLW:ROB NBO:WIL
WDH:ERS GOI:GOX BOM:NMI CMB:RML SIA:XIY CTU:TFU ULN:UBN KUL:SZB SIN:XSP MES:KNO REP:SAI PNH:KTI
YEA:YEG"""
# No airline flies to the airports of these codes, so on an offer too they mean the city.
_ONLY_CITIES = frozenset({"ORL", "MKC", "FMY", "SAC", "SIA", "CAS", "MMA", "RTW", "MES", "REP", "ANK", "BAK", "IZM"})
_COUNTRY_ALIASES = {"UK": "GB"}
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
    """The codes that a query finds it by: its own, its city's and its country's, and for a city its airports'."""
    latitude: float = np.nan
    longitude: float = np.nan
    country: str = ""
    zone: str = ""
    """Its time zone; empty for an unknown place."""


def _cities() -> dict[str, list[str]]:
    cities = {code: list(city["airports"]) for code, city in airportsdata.load_iata_macs().items()}
    for entry in _ALSO_IN_CITY.split():
        cities.setdefault(entry[:3], []).extend(entry[4:].split(","))
    return cities


@cache
def known_places() -> dict[str, Place]:
    places = {}
    for code, each in airportsdata.load("IATA").items():
        names = frozenset([code, each["country"], _TERRITORIES.get(each["tz"], code)])
        places[code] = Place(code, names, each["lat"], each["lon"], each["country"], each["tz"])
    for city, listed in _cities().items():
        members = [code for code in listed if code in places]
        for code in members:
            places[code] = places[code]._replace(city=city, names=places[code].names | {city})
        if members and (city not in places or city in _ONLY_CITIES):
            main = places[city if city in members else members[0]]
            places[city] = main._replace(names=main.names.union(members))
    return places


@cache
def known_countries() -> frozenset[str]:
    return frozenset(each.country for each in known_places().values()).union(_TERRITORIES.values())


def tidy(code: str) -> str:
    return code.strip().upper()


def place(code: str) -> Place:
    """`code` is tidy. An unknown one matches only itself."""
    return known_places().get(code) or Place(code, frozenset([code]))


def asked_for(codes: Iterable[str]) -> set[str]:
    """A query's places, spelt as in `Place.names`."""
    return {_COUNTRY_ALIASES.get(code, code) for code in map(tidy, codes)}


def distance_km(start: NDArray[np.float64], end: NDArray[np.float64]) -> NDArray[np.float64]:
    """Great-circle distances between [..., 2] latitudes and longitudes."""
    start, end = np.radians(start), np.radians(end)
    halves = np.sin((end - start) / 2) ** 2
    chord = halves[..., 0] + np.cos(start[..., 0]) * np.cos(end[..., 0]) * halves[..., 1]
    return np.asarray(2 * _EARTH_KM * np.arcsin(np.sqrt(np.minimum(chord, 1))))
