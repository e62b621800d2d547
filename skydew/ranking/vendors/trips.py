"""The parts of a `/rank` candidate, from what every vendor states in its own way."""

import re
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, cast

Json = dict[str, Any]

_DURATION = re.compile(r"P(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?)?")


class MultiCityError(Exception):
    """An offer has more than two legs, so it is neither a one-way nor a round trip. The message is its id."""


class Segment(NamedTuple):
    """One flight number of a leg."""

    carrier: str | None
    operator: str | None
    landings: int = 0
    """The stops on its way that need no change of aircraft."""


def minutes_of(duration: str | None) -> float | None:
    """Read an ISO 8601 duration such as `PT2H5M`, or give None if it is not one."""
    found = _DURATION.fullmatch(duration or "")
    if not found:
        return None
    return sum(float(part or 0) * unit for part, unit in zip(found.groups(), (1440, 60, 1, 1 / 60), strict=True))


def whole_number(value: Any, name: str) -> int:
    """Read a whole number, which may come as text. `name` names it in errors."""
    if not str(value).strip().removesuffix(".0").isdecimal():
        raise ValueError(f"{name} is {value!r:.40}, which is no whole number")
    return int(float(value))


def present(**fields: Any) -> Json:
    """Keep the fields that are not None."""
    return {name: value for name, value in fields.items() if value is not None}


def _one_or_several(codes: Iterable[str | None]) -> str | list[str] | None:
    distinct = list(dict.fromkeys(filter(None, codes)))
    return distinct[0] if len(distinct) == 1 else distinct or None


def leg(departure: str, arrival: str, minutes: float | None, segments: Sequence[Segment]) -> Json:
    """Describe one direction. Every change and every landing is a stop."""
    return present(
        departure=departure,
        arrival=arrival,
        duration_minutes=minutes or None,
        stops=len(segments) - 1 + sum(each.landings for each in segments),
        carrier=_one_or_several(each.carrier for each in segments),
        operating_carrier=_one_or_several(each.operator for each in segments if each.operator != each.carrier),
    )


def fare(cabins: Sequence[str | None], bags: Sequence[int | None], self_transfer: bool | None) -> Json | None:
    """Give the cabin and the bags that hold for the whole trip, from those of each segment."""
    named = {cabin.lower() for cabin in cabins if cabin}
    fewest = min(cast(Sequence[int], bags)) if bags and None not in bags else None
    cabin = "mixed" if len(named) > 1 else next(iter(named), None)
    return present(cabin=cabin, checked_bags=fewest, self_transfer=self_transfer) or None


def trip(legs: list[Json], ends: list[tuple[str, str]], **fields: Any) -> Json:
    """Make a candidate from its legs, and each leg's two airports in `ends`.

    The way back names its own airports only where they are not those of the way out.
    """
    if len(legs) > 2:
        raise MultiCityError(fields["id"])
    origin, destination = ends[0]
    inbound = legs[1] if len(legs) == 2 else None
    if inbound is not None and ends[1] != (destination, origin):
        inbound |= present(origin=ends[1][0], destination=ends[1][1])
    return present(**fields, origin=origin, destination=destination, outbound=legs[0], inbound=inbound)
