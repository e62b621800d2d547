"""Simulated searches: a query, the offers that meet it, and clicks with position bias."""

from collections.abc import Iterator
from datetime import date, timedelta
from typing import Any, NamedTuple

import numpy as np

from skydew.models.ranker.simulator.local_tastes import LocalTastes
from skydew.models.ranker.simulator.market import Floats, Market, offer
from skydew.models.ranker.simulator.travellers import CORPORATE, Traveller, draw_traveller, interactions, reach, utility
from skydew.models.ranker.simulator.world import world
from skydew.ranking.candidates.calendar import day_number
from skydew.ranking.candidates.constraints import WEEKDAYS
from skydew.ranking.request import Leg, Outbound, Query, User
from skydew.ranking.search_log import LoggedCandidate, LoggedSearch

_FIRST_DAY, _DAYS = day_number(date(2026, 1, 1)), 365
# The chance of any click, and that a search with clicks ends in a booking.
_ENGAGEMENT = {"exact": (0.75, 0.3), "fuzzy": (0.4, 0.12)}


class Simulated(NamedTuple):
    """A simulated search, with the truth behind its clicks."""

    search: LoggedSearch
    utility: Floats
    """Each candidate's true utility. No model can do better than to know it."""


def _date(day: int) -> date:
    return date(1970, 1, 1) + timedelta(days=int(day))


def _exact(traveller: Traveller, round_trip: bool, today: int, rng: np.random.Generator) -> tuple[Query, Market]:
    """Simulate a search for one destination on one day."""
    corporate = traveller.type is CORPORATE
    there = int(rng.choice(len(world().codes), p=reach(traveller.home, 2.5 if corporate else 1.3)))
    day = today + int(rng.exponential(18 if corporate else 45))
    nights = int(rng.choice([0, 0, 0, 1, 1, 2, 2, 3, 4, 7]) if corporate else rng.integers(2, 15))
    nights += 2 * int(world().km[traveller.home, there] > 2500)
    same = np.ones(rng.integers(3, 51), np.int64)
    query = Query(destinations=[world().codes[there]], depart_from=_date(day), depart_to=_date(day))
    return query, offer(traveller.home, there * same, day * same, nights * same if round_trip else None, today, rng)


def _fuzzy(traveller: Traveller, round_trip: bool, today: int, rng: np.random.Generator) -> tuple[Query, Market]:
    """Simulate a search for several destinations over a span of days."""
    anywhere = rng.random() < 0.65
    choices = rng.integers(6, 25) if anywhere else rng.integers(1, 5)
    places = rng.choice(len(world().codes), choices, replace=False, p=reach(traveller.home))
    days = today + int(rng.integers(3, 90)) + np.arange(rng.choice([7, 14, 30, 60]))
    query = Query(depart_from=_date(days[0]), depart_to=_date(days[-1]))
    query.destinations = None if anywhere else [world().codes[place] for place in places]
    if rng.random() < 0.4:
        weekdays = np.unique(rng.choice([0, 1, 2, 3, 3, 4, 4, 5, 6], rng.integers(1, 3)))
        query.weekdays, days = [WEEKDAYS[day][:3] for day in weekdays], days[np.isin((days + 3) % 7, weekdays)]
    count = rng.integers(20, 121)
    nights = None
    if round_trip:
        query.min_nights = int(rng.choice([1, 2, 2, 3, 3, 5, 7, 10]))
        query.max_nights = query.min_nights + int(rng.integers(1, 6))
        nights = rng.integers(query.min_nights, query.max_nights + 1, count)
    market = offer(traveller.home, rng.choice(places, count), rng.choice(days, count), nights, today, rng)
    if rng.random() < 0.3:
        query.max_price = float(np.ceil(market.price.max()))
    return query, market


def _airlines(market: Market) -> list[list[list[str]]]:
    """List each offer's airlines, for each direction."""
    based = world().airlines
    flying = {
        there: (based[market.origin][:3] + based[there][:2] or ["TK"]) for there in set(market.destination.tolist())
    }
    routes = [flying[there] for there in market.destination.tolist()]
    return [
        [
            list(dict.fromkeys(route[(carrier + step) % len(route)] for step in range(1 + changes)))
            for route, carrier, changes in zip(routes, leg.carrier.tolist(), leg.changes_airline.tolist(), strict=True)
        ]
        for leg in market.legs
    ]


def _one_or_several(codes: list[str]) -> str | list[str]:
    return codes[0] if len(codes) == 1 else codes


def _candidates(market: Market, airlines: list[list[list[str]]], rng: np.random.Generator) -> list[LoggedCandidate]:
    """Describe the offers as a supplier would: some suppliers give only dates, and some offers lack a field."""
    count = len(market.price)
    dates_only = rng.random() < 0.05
    no_carriers = rng.random() < 0.1
    patchy = 0.3 if rng.random() < 0.1 else 0
    legs: list[list[Any]] = []
    for direction, (flights, carriers) in enumerate(zip(market.legs, airlines, strict=True)):
        minutes = ((market.day + direction * market.nights) * 1440 + flights.hour * 60).round().astype("datetime64[m]")
        times = np.datetime_as_string(minutes, "D" if dates_only else "m").tolist()
        lost = ((rng.random((count, 3)) < patchy) | dates_only | (False, False, no_carriers)).tolist()
        details = zip(flights.minutes.tolist(), flights.stops.tolist(), carriers, strict=True)
        legs.append(
            [
                (Leg if direction else Outbound)(
                    departure=time,
                    duration_minutes=None if gaps[0] else took,
                    stops=None if gaps[1] else stops,
                    carrier=None if gaps[2] else _one_or_several(codes),
                )
                for time, gaps, (took, stops, codes) in zip(times, lost, details, strict=True)
            ]
        )
    codes, prices = world().codes, market.price.round(2).tolist()
    return [
        LoggedCandidate(f"c{row}", codes[market.origin], codes[there], prices[row], *(leg[row] for leg in legs))
        for row, there in enumerate(market.destination.tolist())
    ]


def _user(traveller: Traveller, directions: int, rng: np.random.Generator) -> User | None:
    if rng.random() < 0.35:
        return None
    return User(
        home_airport=world().codes[traveller.home],
        recent_destinations=[world().codes[place] for place in traveller.visited] or None,
        typical_price=round(traveller.budget * directions * rng.lognormal(0, 0.2), 2),
        preferred_carriers=[traveller.airline] if traveller.airline else None,
    )


def _simulate(
    name: str,
    fuzzy: bool,
    today: int,
    position_bias: bool,
    interacting: bool,
    local: LocalTastes | None,
    rng: np.random.Generator,
) -> Simulated:
    round_trip = rng.random() < (0.8 if fuzzy else 0.65)
    traveller = draw_traveller(fuzzy, round_trip, rng)
    query, market = (_fuzzy if fuzzy else _exact)(traveller, round_trip, today, rng)
    query.searched_on = _date(today)
    query.origins = [world().codes[traveller.home]]
    query.currency = "USD"
    airlines, count = _airlines(market), len(market.price)
    flown_with = [[code for leg in legs for code in leg] for legs in zip(*airlines, strict=True)]
    truth = utility(traveller, market, flown_with, rng)
    if local:
        truth += local.utility(market, flown_with)
    if interacting:
        truth += interactions(traveller, market)

    # The old system shows roughly the cheapest first, and shuffles one list in five.
    shuffled = not position_bias or rng.random() < 0.2
    shown = rng.permutation(count) if shuffled else np.argsort(np.log(market.price) + rng.normal(0, 0.15, count))
    offers = _candidates(market, airlines, rng)
    candidates, truth = [offers[row] for row in shown], truth[shown]
    felt = truth + rng.gumbel(size=count)
    noticed = felt - np.log1p(np.arange(count) / 4) if position_bias else felt
    clicks, books = _ENGAGEMENT["fuzzy" if fuzzy else "exact"]
    click_count = 1 + rng.poisson(0.7) if rng.random() < clicks else 0
    clicked = np.argsort(-noticed)[:click_count]
    booked = clicked[felt[clicked].argmax()] if len(clicked) and rng.random() < books else -1
    for row, candidate in enumerate(candidates):
        candidate.clicked = False
        candidate.booked = bool(row == booked)
    for row in clicked:
        candidates[row].clicked = True
    user = _user(traveller, len(market.legs), rng)
    return Simulated(LoggedSearch(name, candidates, "fuzzy" if fuzzy else "exact", query, user), truth)


def simulate(
    exact: int,
    fuzzy: int,
    seed: int = 0,
    position_bias: bool = True,
    interacting: bool = False,
    tastes: int | None = None,
) -> Iterator[Simulated]:
    """Yield a year of simulated searches in order of time, with the two kinds mixed evenly.

    `tastes` is the seed of a market's own tastes.
    """
    local = None if tastes is None else LocalTastes(tastes)
    total = exact + fuzzy
    for index in range(total):
        is_fuzzy = (index + 1) * fuzzy // total > index * fuzzy // total
        rng = np.random.default_rng([seed, index])
        today = _FIRST_DAY + index * _DAYS // total
        yield _simulate(f"s{seed}-{index}", is_fuzzy, today, position_bias, interacting, local, rng)
