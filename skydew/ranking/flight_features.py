"""The features of a list of offers.

Price, duration and stops reach the model only as *costs*. Making an offer dearer, slower or less direct
never lowers its own costs, and never raises another's. The *context* is everything else, and must
not depend on those three: not on arrival times either, which follow from the duration.

A missing value is 0 beside a `known` flag of 0. Names are stored in bundles: add to them, never
change what one means.
"""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from skydew.ranking.offers import Legs, Offers, amount
from skydew.ranking.places import distance_km, tidy
from skydew.ranking.request import Candidate, Outbound, Query, User
from skydew.ranking.shortlist import Shortlist
from skydew.ranking.times import DAY, Column, day_number, distinct, weekday

Columns = dict[str, Any]
"""By name; each is one value for the list, or one for each offer."""

# Fares grow with this power of distance, in the US DOT's city-pair fares.
FARE_EXPONENT = 0.27
_YEAR = 365.2425


def _lowest_of_route(values: Column, routes: NDArray[np.intp]) -> Column:
    """Of each row of [rows, offers]. One flat `fmin.at` is much faster than one with two indices."""
    count = routes.max() + 1
    groups, lowest = routes + count * np.arange(len(values))[:, None], np.full(count * len(values), np.inf)
    np.fmin.at(lowest, groups.ravel(), values.ravel())
    return np.asarray(lowest[groups])


def _above_least(values: Column) -> Column:
    return np.asarray(values - np.fmin.reduce(values, axis=-1, keepdims=True))


def _list_shape(destinations: NDArray[np.intp], days: Column) -> Column:
    """[4, offers]: the list's size, destinations and days, and each destination's share of it."""
    visits, shape = np.bincount(destinations), np.empty((4, len(days)))
    places = np.count_nonzero(visits)
    shape[:3].T[:] = len(days), places, 1 + days.max() - days.min()
    shape[3] = visits[destinations] * places / len(days)
    return np.log(shape)


def _from_mean(values: Column) -> Column:
    known = values[~np.isnan(values)]
    return values - float(known.sum()) / max(1, len(known))


def _cheaper(prices: Column) -> Column:
    """The share of offers that cost less than each. Searching in order is much faster than at random."""
    order, counts = prices.argsort(), np.empty(len(prices), np.intp)
    counts[order] = prices[order].searchsorted(prices[order])
    return counts / len(prices)


def _leg_context(name: str, legs: Legs, days: Column) -> Columns:
    hour = np.where(legs.departure.timed, (legs.departure.local - days * DAY) / 60, np.nan).astype(np.float32)
    angle, day = hour * (2 * np.pi / 24), weekday(days)
    return {
        f"{name}.hour_known": legs.departure.timed,
        f"{name}.hour": hour - 13,
        f"{name}.hour_sin": np.sin(angle),
        f"{name}.hour_cos": np.cos(angle),
        f"{name}.hour_sin2": np.sin(2 * angle),
        f"{name}.hour_cos2": np.cos(2 * angle),
        f"{name}.thursday_or_friday": (day == 3) | (day == 4),
        f"{name}.saturday": day == 5,
        f"{name}.sunday": day == 6,
        f"{name}.duration_known": legs.minutes > 0,
        f"{name}.stops_known": legs.stops >= 0,
    }


def _trip_context(shortlist: Shortlist, offers: Offers, season: NDArray[np.float32]) -> Columns:
    days_away = np.maximum(offers.return_day - offers.day, 0)
    between = np.log1p(np.maximum(offers.inbound.departure.local - offers.outbound.departure.local, 0) / 60)
    size, destinations, days, share = shortlist.relative(_list_shape, offers.destination.rows, offers.day)
    return {
        "trip.round": offers.round_trip,
        "trip.stay_known": days_away >= 0,
        "trip.days": np.log1p(days_away),
        "trip.same_day": days_away == 0,
        "trip.next_day": days_away == 1,
        "trip.saturday_night": weekday(offers.day + 1) + days_away >= 7,
        "trip.stay_against_list": shortlist.relative(_from_mean, between),
        "trip.days_after_first": np.log1p(shortlist.relative(_above_least, offers.day)),
        "season.sin": np.sin(season),
        "season.cos": np.cos(season),
        "list.size": size,
        "list.destinations": destinations,
        "list.days": days,
        "list.destination_share": share,
    }


def _search_context(offers: Offers, query: Query, user: User) -> Columns:
    lead = offers.day - day_number(query.searched_on) if query.searched_on else np.nan
    preferred = {tidy(code) for code in user.preferred_carriers or []}
    named, strange = np.array([list(map(bool, offers.carriers)), [*map(preferred.isdisjoint, offers.carriers)]])
    return {
        "lead.known": query.searched_on is not None,
        "lead.days": np.log1p(np.maximum(lead, 0)),
        "query.names_destinations": bool(query.destinations),
        "query.names_weekdays": bool(query.weekdays),
        "query.has_max_price": query.max_price is not None,
        "carrier.known": named[offers.carrier_rows],
        "user.prefers_carrier": ~strange[offers.carrier_rows],
        "user.leaves_from_home": offers.origin.among([user.home_airport]) if user.home_airport else 0,
        "user.went_there": offers.destination.among(user.recent_destinations) if user.recent_destinations else 0,
        "user.has_typical_price": user.typical_price is not None,
    }


def _costs(shortlist: Shortlist, offers: Offers, routes: NDArray[np.intp], log_km: Column) -> Columns:
    price, user, relative = np.log(offers.price), shortlist.user, shortlist.relative
    minutes = np.array([offers.outbound.minutes, offers.inbound.minutes])
    duration = np.log(minutes)
    over_least = relative(_above_least, np.array([*duration, offers.outbound.stops, offers.inbound.stops, price]))
    of_route, premium = relative(_lowest_of_route, np.array([*minutes, price]), routes), over_least[-1]
    typical = np.log(amount(user.typical_price, "user.typical_price")) if user.typical_price is not None else np.nan
    changes = np.array([max(0, len(set(codes)) - 1) for codes in offers.carriers])
    costs = {
        "price.over_cheapest": premium,
        "price.over_cheapest_root": np.sqrt(premium + 0.01) - 0.1,
        "price.rank": relative(_cheaper, offers.price),
        "price.over_route": price - of_route[-1],
        "place.price_for_distance": relative(_from_mean, price - FARE_EXPONENT * log_km),
        "user.over_typical_price": np.maximum(price - typical, 0),
        "carrier.changes": changes[offers.carrier_rows],
    }
    for leg, name in enumerate(("outbound", "inbound")):
        costs |= {
            f"{name}.over_fastest": over_least[leg],
            f"{name}.over_route": duration[leg] - np.log(of_route[leg]),
            f"{name}.hours_over_route": (minutes[leg] - of_route[leg]) / 60,
            f"{name}.stops_over_fewest": over_least[2 + leg],
        }
    return costs


def flight_features(shortlist: Shortlist, offers: Offers) -> tuple[Columns, Columns]:
    """The context and the costs, with NaN where a value is missing."""
    origins, destinations = offers.origin, offers.destination
    pairs, routes = distinct(origins.rows * len(destinations.codes) + destinations.rows)
    starts = [origins.distinct[index] for index in (pairs // len(destinations.codes)).tolist()]
    ends = [destinations.distinct[index] for index in (pairs % len(destinations.codes)).tolist()]
    start, end = (np.array([(each.latitude, each.longitude) for each in side]) for side in (starts, ends))
    log_km = np.log(np.maximum(distance_km(start, end), 50))[routes]
    domestic = np.array([bool(a.country) and a.country == b.country for a, b in zip(starts, ends, strict=True)])
    season = (offers.day * (2 * np.pi / _YEAR)).astype(np.float32)
    latitude = end[routes, 0] / 45
    context = {
        "place.known": log_km > 0,
        "place.distance": log_km - 7,
        "place.distance_against_list": shortlist.relative(_from_mean, log_km),
        "place.domestic": domestic[routes],
        "place.eastwards": ((end[:, 1] - start[:, 1] + 180) % 360 - 180)[routes] / 90,
        "place.from_equator": np.abs(latitude),
        "place.winter": latitude * np.cos(season),
    }
    context |= _trip_context(shortlist, offers, season) | _search_context(offers, shortlist.query, shortlist.user)
    context |= _leg_context("outbound", offers.outbound, offers.day)
    context |= _leg_context("inbound", offers.inbound, offers.return_day)
    return context, _costs(shortlist, offers, routes, log_km)


@cache
def flight_columns() -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The names of the context and of the costs."""
    shortlist = Shortlist([Candidate("", "PEK", "NRT", 1.0, Outbound(departure="2027-01-01"))], Query(), User(), [0])
    assert shortlist.offers
    context, costs = flight_features(shortlist, shortlist.offers)
    return tuple(context), tuple(costs)
