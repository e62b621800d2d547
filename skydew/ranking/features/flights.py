"""The features of a list of offers.

Price, duration and stops reach the model only as *costs*. Making an offer dearer, slower or less direct
never lowers its own costs, and never raises another's. The *context* is everything else, and must
not depend on those three: not on arrival times either, which follow from the duration.

A missing value is 0 beside a `known` flag of 0. Names are stored in bundles: add to them, never
change what one means.
"""

import math
import struct
from functools import lru_cache, partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skydew.ranking.candidates.calendar import DAY, day_number
from skydew.ranking.candidates.carriers import Carriers, first_sellers, seller_changes
from skydew.ranking.candidates.offers import Offers
from skydew.ranking.candidates.prices import amount
from skydew.ranking.candidates.shortlist import Shortlist
from skydew.ranking.columns import Column, Indices, distinct
from skydew.ranking.places.gazetteer import distance_km, place, tidy

Columns = dict[str | tuple[str, ...], Any]
"""Features by name. Each is one value for the whole list, or one for each offer.

A call of NumPy costs more than its work, so features that are made alike are one block [names, offers], under a tuple
of their names.
"""

# Fares grow with this power of distance, in the US DOT's city-pair fares.
FARE_EXPONENT = 0.27
_YEAR = 365.2425
_LEGS = ("outbound", "inbound")


def _of_legs(*names: str) -> tuple[str, ...]:
    """Name a block's rows: the first feature of both directions, then the second, and so on."""
    return tuple(f"{leg}.{name}" for name in names for leg in _LEGS)


_HOUR_NAMES = ("hour_known", "hour", "hour_sin", "hour_cos", "hour_sin2", "hour_cos2")
_WEEKDAY_NAMES = ("thursday_or_friday", "saturday", "sunday")
_LIST_SHAPE = ("list.size", "list.destinations", "list.days", "list.destination_share")

FLIGHT_CONTEXT = (
    *("place.known", "place.distance", "place.distance_against_list", "place.domestic", "place.eastwards"),
    *("place.from_equator", "place.winter"),
    *("trip.round", "trip.stay_known", "trip.days", "trip.same_day", "trip.next_day", "trip.saturday_night"),
    *("trip.stay_against_list", "trip.days_after_first", "season.sin", "season.cos"),
    *_LIST_SHAPE,
    *("lead.known", "lead.days", "query.names_destinations", "query.names_weekdays", "query.has_max_price"),
    *("carrier.known", "user.prefers_carrier", "user.leaves_from_home", "user.went_there", "user.has_typical_price"),
    *(f"{leg}.{name}" for leg in _LEGS for name in (*_HOUR_NAMES, *_WEEKDAY_NAMES, "duration_known", "stops_known")),
)
FLIGHT_COSTS = (
    *("price.over_cheapest", "price.over_cheapest_root", "price.rank", "price.over_route"),
    *("place.price_for_distance", "user.over_typical_price", "carrier.changes"),
    *(
        f"{leg}.{name}"
        for leg in _LEGS
        for name in ("over_fastest", "over_route", "hours_over_route", "stops_over_fewest")
    ),
)


def _minute_table() -> NDArray[np.float32]:
    hours = np.arange(DAY) / 60
    angle = hours * (2 * np.pi / 24)
    rows = [np.ones(DAY), hours - 13, np.sin(angle), np.cos(angle), np.sin(2 * angle), np.cos(2 * angle)]
    return np.pad(np.array(rows, np.float32), ((0, 0), (0, 1)))


# One look-up replaces a dozen calls of NumPy. The last column of each table is for an unknown value.
_BY_MINUTE = _minute_table()
_BY_WEEKDAY = np.array([[0, 0, 0, 1, 1, 0, 0, 0], [0, 0, 0, 0, 0, 1, 0, 0], [0, 0, 0, 0, 0, 0, 1, 0]], np.float32)
_DAYS_TO_SUNDAY = np.array([6.0, 5, 4, 3, 2, 1, 7])


_OF_ROUTE = ("place.known", "place.distance", "place.domestic", "place.eastwards", "place.from_equator")


@lru_cache(maxsize=1 << 14)
def _route(origin: str, destination: str) -> bytes:
    """Pack a route's log distance, its end's latitude, and the features that `_OF_ROUTE` names."""
    start, end = place(origin), place(destination)
    log_km = math.log(max(distance_km(start, end), 50))
    domestic = bool(start.country) and start.country == end.country
    eastwards = (end.longitude - start.longitude + 180) % 360 - 180
    latitude = end.latitude / 45
    return struct.pack("7d", log_km, latitude, log_km > 0, log_km - 7, domestic, eastwards / 90, abs(latitude))


def routes_of(offers: Offers) -> tuple[Indices, int, Column]:
    """Number each offer's route, count the routes, and give what `_route` says of each offer as [7, offers]."""
    origins, destinations = offers.origin.codes, offers.destination.codes
    if len(origins) == 1:
        routes, facts = offers.destination.rows, map(_route, repeat(origins[0]), destinations)
    else:
        count = len(destinations)
        pairs, routes = distinct(offers.origin.rows * count + offers.destination.rows, len(origins) * count)
        starts, ends = (each.tolist() for each in np.divmod(pairs, count))
        facts = map(_route, map(origins.__getitem__, starts), map(destinations.__getitem__, ends))
    by_route = np.frombuffer(b"".join(facts)).reshape(-1, 7)
    return routes, len(by_route), by_route.T.take(routes, axis=1)


# The rows of `_measures`, in three overlapping runs: by the least of the route, the least of the list, and its mean.
_BY_ROUTE, _BY_LEAST, _BY_MEAN = slice(0, 5), slice(2, 8), slice(8, 11)
_LOG_PRICE = 4
_AGAINST_LIST = (
    *(*_of_legs("hours_over_route", "over_route"), "price.over_route"),
    *(*_of_legs("over_fastest"), "price.over_cheapest", *_of_legs("stops_over_fewest"), "days_after_first"),
    *("trip.stay_against_list", "place.distance_against_list", "place.price_for_distance"),
    *_LIST_SHAPE,
    "price.rank",
)
_OVER_CHEAPEST, _DAYS_AFTER_FIRST = map(_AGAINST_LIST.index, ("price.over_cheapest", "days_after_first"))


def _measures(offers: Offers, log_km: Column) -> Column:
    """Stack all that is compared with the rest of the list, as [11, offers]."""
    measures = np.empty((11, len(log_km)))
    hours = np.divide(offers.durations, 60, out=measures[:2])
    np.log(hours, out=measures[2:4])
    measures[_LOG_PRICE] = offers.log_price
    measures[5:7] = offers.stops
    measures[7] = offers.day
    minutes_away = offers.departures.local[1] - offers.departures.local[0]
    measures[8] = np.log1p(np.maximum(minutes_away, 0) / 60)
    measures[9] = log_km
    measures[10] = offers.log_price - FARE_EXPONENT * log_km
    return measures


def _least_of_route(values: Column, routes: Indices, route_count: int) -> Column:
    """Give for each value the least on its route. One flat `fmin.at` is much faster than one with two indices."""
    cells = routes + np.arange(0, route_count * len(values), route_count)[:, None]
    least = np.empty(route_count * len(values))
    least.fill(np.inf)
    np.fmin.at(least, cells.ravel(), values.ravel())
    return np.asarray(least[cells])


def _mean(values: Column) -> Column:
    """Give the mean of the known values in each row of [measures, offers], as a column."""
    totals = np.add.reduce(values, axis=1, keepdims=True)
    if not math.isnan(np.add.reduce(totals, axis=None)):
        return np.asarray(totals / values.shape[1])
    known = ~np.isnan(values)
    totals = values.sum(axis=1, keepdims=True, where=known)
    return np.asarray(totals / np.maximum(known.sum(axis=1, keepdims=True), 1))


def _count_cheaper(prices: Column) -> Column:
    """Count the offers that are cheaper than each. Searching in order is much faster than at random."""
    order = prices.argsort()
    ascending, counts = prices[order], np.empty(len(prices))
    counts[order] = ascending.searchsorted(ascending)
    return counts


def _against_list(route_count: int, measures: Column, routes: Indices, destinations: Indices) -> Column:
    """Compute the rows that `_AGAINST_LIST` names."""
    count = len(routes)
    by_route, by_least, by_mean = measures[_BY_ROUTE], measures[_BY_LEAST], measures[_BY_MEAN]
    compared = np.empty((len(_AGAINST_LIST), count))
    np.subtract(by_route, _least_of_route(by_route, routes, route_count), out=compared[:5])
    np.subtract(by_least, np.fmin.reduce(by_least, axis=1, keepdims=True), out=compared[5:11])
    np.subtract(by_mean, _mean(by_mean), out=compared[11:14])
    visits = np.bincount(destinations)
    places = len(visits.nonzero()[0])
    compared[14] = math.log(count)
    compared[15] = math.log(places)
    compared[16] = math.log1p(np.maximum.reduce(compared[_DAYS_AFTER_FIRST]))
    compared[17] = np.log(visits[destinations] * (places / count))
    compared[18] = _count_cheaper(measures[_LOG_PRICE]) / count
    return compared


def _list_features(shortlist: Shortlist, measures: Column, routes: Indices, route_count: int) -> Columns:
    assert shortlist.offers
    compare = partial(_against_list, route_count)
    compared = shortlist.relative(compare, measures, routes, shortlist.offers.destination.rows)
    return {
        _AGAINST_LIST: compared,
        "price.over_cheapest_root": np.sqrt(compared[_OVER_CHEAPEST] + 0.01) - 0.1,
        "trip.days_after_first": np.log1p(compared[_DAYS_AFTER_FIRST]),
    }


def hour_columns(minutes: Indices) -> dict[str, NDArray[np.float32]]:
    """Describe the minutes of the day at which legs leave. `DAY` stands for an unknown one."""
    return dict(zip(_HOUR_NAMES, _BY_MINUTE.take(minutes, axis=1), strict=True))


_HOURS, _WEEKDAYS = _of_legs(*_HOUR_NAMES), _of_legs(*_WEEKDAY_NAMES)
_DURATIONS_KNOWN, _STOPS_KNOWN = _of_legs("duration_known"), _of_legs("stops_known")


def _leg_features(offers: Offers) -> Columns:
    departures = offers.departures
    minutes = np.where(departures.timed, departures.local - offers.days * DAY, DAY).astype(np.intp)
    return {
        _HOURS: _BY_MINUTE.take(minutes, axis=1).reshape(len(_HOURS), -1),
        _WEEKDAYS: _BY_WEEKDAY.take(offers.weekdays, axis=1).reshape(len(_WEEKDAYS), -1),
        _DURATIONS_KNOWN: offers.durations >= 0,
        _STOPS_KNOWN: offers.stops >= 0,
    }


def _date_features(offers: Offers, latitude: Column) -> Columns:
    days_away = np.maximum(offers.return_day - offers.day, 0)
    season: Any = (offers.day * (2 * np.pi / _YEAR)).astype(np.float32)
    season_cos = np.cos(season)
    return {
        "trip.round": offers.round_trip,
        "trip.stay_known": days_away >= 0,
        "trip.days": np.log1p(days_away),
        "trip.same_day": days_away == 0,
        "trip.next_day": days_away == 1,
        "trip.saturday_night": days_away >= _DAYS_TO_SUNDAY[offers.weekdays[0]],
        "season.sin": np.sin(season),
        "season.cos": season_cos,
        "place.winter": latitude * season_cos,
    }


def _carrier_features(carriers: Carriers, preferred: set[str], known: dict[str, int]) -> Columns:
    numbered = carriers.numbered()
    first = first_sellers(numbered)
    features: Columns = {
        "carrier.known": first > 0,
        "carrier#": np.array([0, *map(known.get, carriers.codes, repeat(0))], np.float32)[first],
        "carrier.changes": seller_changes(numbered),
    }
    if not preferred.isdisjoint(carriers.codes):
        is_preferred = np.array([False, *map(preferred.__contains__, carriers.codes)])
        features["user.prefers_carrier"] = np.logical_or.reduce(is_preferred[numbered])
    return features


def _search_features(shortlist: Shortlist, offers: Offers) -> Columns:
    query, user = shortlist.query, shortlist.user
    features: Columns = {
        "lead.known": query.searched_on is not None,
        "query.names_destinations": bool(shortlist.wanted["destinations"]),
        "query.names_weekdays": bool(query.weekdays),
        "query.has_max_price": query.max_price is not None,
        "user.has_typical_price": user.typical_price is not None,
    }
    if query.searched_on:
        features["lead.days"] = np.log1p(np.maximum(offers.day - day_number(query.searched_on), 0))
    if home := shortlist.wanted["home_airport"]:
        features["user.leaves_from_home"] = offers.origin.among(home)
    if visited := shortlist.wanted["recent_destinations"]:
        features["user.went_there"] = offers.destination.among(visited)
    if user.typical_price is not None:
        typical = amount(user.typical_price, "user.typical_price")
        features["user.over_typical_price"] = np.maximum(offers.log_price - math.log(typical), 0)
    return features


def flight_features(shortlist: Shortlist, offers: Offers, places: dict[str, int], carriers: dict[str, int]) -> Columns:
    """Compute the context, the costs and the categories of each offer. A missing value is NaN, or is left out.

    `places` and `carriers` number the categories that the model knows.
    """
    routes, route_count, of_route = routes_of(offers)
    log_km, latitude = of_route[0], of_route[1]
    preferred = set(map(tidy, shortlist.user.preferred_carriers or ()))
    destinations = np.array([places.get(code, 0) for code in offers.destination.codes], np.float32)
    return {
        _OF_ROUTE: of_route[2:],
        "place#": destinations[offers.destination.rows],
        **_list_features(shortlist, _measures(offers, log_km), routes, route_count),
        **_date_features(offers, latitude),
        **_leg_features(offers),
        **_carrier_features(offers.carriers, preferred, carriers),
        **_search_features(shortlist, offers),
    }
