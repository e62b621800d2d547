"""Airports and cities, by IATA code."""

from functools import cache
from typing import NamedTuple

import airportsdata
import numpy as np
from numpy.typing import NDArray

_EARTH_KM = 6371.0
# Sold under these city codes, though IATA's list of multi-airport cities leaves them out.
_ALSO_IN_CITY = {
    "NYC": ["EWR"],
    "WAS": ["BWI"],
    "LON": ["SEN"],
    "PAR": ["BVA"],
    "STO": ["NYO"],
    "BUH": ["OTP", "BBU"],
    "YMQ": ["YUL"],
    "YEA": ["YEG"],
    "DTT": ["DTW"],
    "ORL": ["MCO"],
    "BAK": ["GYD"],
    "IZM": ["ADB"],
    "SIA": ["XIY"],
    "EAP": ["BSL", "MLH"],
}


class Place(NamedTuple):
    airports: frozenset[str]
    """Itself, and for a city its airports. Two places match where these overlap."""
    latitude: float = np.nan
    longitude: float = np.nan
    country: str = ""
    zone: str = ""
    """Its time zone; empty for an unknown place."""


@cache
def known_places() -> dict[str, Place]:
    places = {
        code: Place(frozenset([code]), airport["lat"], airport["lon"], airport["country"], airport["tz"])
        for code, airport in airportsdata.load("IATA").items()
    }
    cities = {code: list(city["airports"]) for code, city in airportsdata.load_iata_macs().items()}
    for code in cities.keys() | _ALSO_IN_CITY.keys():
        members = [member for member in cities.get(code, []) + _ALSO_IN_CITY.get(code, []) if member in places]
        if members:
            places[code] = places[code if code in members else members[0]]._replace(
                airports=frozenset([code, *members])
            )
    return places


def tidy(code: str) -> str:
    return code.strip().upper()


def place(code: str) -> Place:
    """`code` is tidy. An unknown one matches only itself."""
    return known_places().get(code) or Place(frozenset([code]))


def airports_of(codes: list[str]) -> frozenset[str]:
    return frozenset().union(*(place(tidy(code)).airports for code in codes))


def distance_km(start: NDArray[np.float64], end: NDArray[np.float64]) -> NDArray[np.float64]:
    """Great-circle distances between [..., 2] latitudes and longitudes."""
    start, end = np.radians(start), np.radians(end)
    halves = np.sin((end - start) / 2) ** 2
    chord = halves[..., 0] + np.cos(start[..., 0]) * np.cos(end[..., 0]) * halves[..., 1]
    return np.asarray(2 * _EARTH_KM * np.arcsin(np.sqrt(np.minimum(chord, 1))))
