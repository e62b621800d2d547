"""Which bookings stand."""

from itertools import permutations

import pytest

from skydew.errors import InvalidValueError
from skydew.ranking.journal.bookings import standing_bookings
from tests.journals import event


def booking(value=None, **more):
    return {"name": "booking", "value": value} | more


def cancellation(**more):
    return {"name": "cancellation"} | more


def standing(events):
    arrived = [event("s", at=2e9 + second, **fields).record for second, fields in enumerate(events)]
    return [each.value for each in standing_bookings(arrived)]


@pytest.mark.parametrize(
    ("events", "values"),
    [
        ([booking(), booking(40), booking(30)], [40]),
        ([booking(40), cancellation(), cancellation()], []),
        ([cancellation(), booking(40), booking(40)], []),
        ([booking(40), cancellation(), booking(50)], [50]),
        ([booking(40), cancellation()] * 2, []),
        ([cancellation(), booking(40)] * 2, []),
        ([booking(40, event_id=1), booking(50, event_id=2), booking(40, event_id="1")], [40, 50]),
        ([booking(40, event_id=1), cancellation(), booking(40, event_id=1)], []),
        ([booking(40, event_id=1), booking(50, event_id=2), cancellation(event_id=3)], [40]),
        ([booking(40, event_id=1), booking(50, event_id=2), cancellation(event_id=1)], [50]),
        ([booking(40, event_id=1, time=10), booking(40, event_id=1, time=20)], [40]),
        ([booking(40, time="2027-01-07T08:00:00+08:00"), booking(40, time=1_799_280_000_000)], [40]),
        ([booking(40, time=10), booking(40, time=20)], [40, 40]),
        ([booking(40, time=20), cancellation(time=10)], [40]),
        ([booking(40), cancellation(time=10)], []),
    ],
)
def test_repeats_are_merged_and_a_cancellation_takes_one_booking_back(events, values):
    assert standing(events) == values


def test_with_times_neither_the_order_of_arrival_nor_a_repeat_matters():
    events = [booking(40, time=10), cancellation(time=20), booking(50, time=30), booking(40, time=10)]
    assert {tuple(standing(order)) for order in permutations(events)} == {(50,)}


def test_a_time_that_is_none_is_refused():
    with pytest.raises(InvalidValueError, match="time"):
        event("s", time="yesterday")


@pytest.mark.parametrize("unset", [0, "0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z"])
def test_a_time_that_the_client_left_unset_tells_no_events_apart(unset):
    assert standing([booking(40, time=unset), cancellation(time=unset), booking(50, time=unset)]) == [50]
