"""How each vendor writes its offers and its errors."""

import json

import pytest

from skydew import candidates_from
from skydew.errors import InvalidValueError


def test_amadeus_stops_count_segments():
    def segment(start, leaves, end, lands, carrier):
        ends = {"departure": {"iataCode": start, "at": leaves}, "arrival": {"iataCode": end, "at": lands}}
        return ends | {"carrierCode": carrier, "numberOfStops": 0}

    segments = [segment("MAD", "T1", "LIS", "T2", "IB"), segment("LIS", "T3", "GRU", "T4", "TP")]
    given = {"id": 7, "price": {"total": "612.40"}, "itineraries": [{"duration": "P1DT2H5M", "segments": segments}]}
    leg = {"departure": "T1", "arrival": "T4", "duration_minutes": 1565, "stops": 1, "carrier": ["IB", "TP"]}
    expected = {"id": "7", "origin": "MAD", "destination": "GRU", "price": "612.40", "outbound": leg}
    assert candidates_from("amadeus", {"data": [given]}) == [expected]


@pytest.mark.parametrize(
    "written",
    [
        ("08:20:00.000Z", "12:50:00.000Z", "00:20:00.000Z", "03:50:00.000Z"),
        ("08:20:00+08:00", "12:50:00+09:00", "00:20:00Z", "03:50:00Z"),
        ("09:20:00+01:00", "14:50:00+02:00", "01:20:00+01:00", "05:50:00+02:00"),
    ],
    ids=["as Kiwi writes them", "with their true offsets", "moved to a database's zone"],
)
def test_kiwis_local_times_lose_their_false_z(written):
    names = "local_departure", "local_arrival", "utc_departure", "utc_arrival"
    times = {name: f"2027-01-07T{time}" for name, time in zip(names, written, strict=True)}
    given = {"id": "k", "flyFrom": "PEK", "flyTo": "NRT", "price": 9, "route": [times]}
    leg = candidates_from("kiwi", [given])[0]["outbound"]
    assert (leg["departure"], leg["duration_minutes"]) == ("2027-01-07T08:20:00", 210)


def test_real_vendor_responses_are_ranked(ranker, data):
    paths = sorted((data / "flights/vendors").glob("*.json"))
    assert len(paths) == 5
    for path in paths:
        candidates = candidates_from(path.name.partition("-")[0], json.loads(path.read_text()))
        assert len(ranker.rank({"candidates": candidates}).ranking) == len(candidates) > 0


@pytest.mark.parametrize(
    ("vendor", "reply"),
    [
        ("amadeus", {"errors": [{"status": 400, "title": "INVALID DATE", "detail": "in the past"}]}),
        ("amadeus", {"error": "invalid_client", "error_description": "in the past"}),
        ("duffel", {"errors": [{"message": "in the past"}], "meta": {"status": 422}}),
        ("kiwi", {"status": "Bad Request", "error": "in the past"}),
        ("kiwi", {"message": [{"param": "date_from", "errors": ["in the past"]}]}),
    ],
)
def test_a_vendors_error_is_quoted(vendor, reply):
    with pytest.raises(InvalidValueError, match=r"answered with an error.*in the past"):
        candidates_from(vendor, reply)


def test_duffels_further_pages_and_numbers_in_text(caplog):
    def page(name, after, quantity="1"):
        seat = {"baggages": [{"type": "checked", "quantity": quantity}]}
        segment = {"departing_at": "2027-01-07T08:20", "arriving_at": "2027-01-07T12:50", "passengers": [seat]}
        part = {"origin": {"iata_code": "PEK"}, "destination": {"iata_code": "NRT"}, "segments": [segment]}
        return {"data": [{"id": name, "total_amount": "45.00", "slices": [part]}], "meta": {"after": after}}

    found = candidates_from("duffel", [page("a", "cursor"), page("b", None)])
    assert [(each["id"], each["features"]["checked_bags"]) for each in found] == [("a", 1), ("b", 1)]
    assert not caplog.text
    candidates_from("duffel", page("a", "cursor"))
    assert "further pages" in caplog.text
    with pytest.raises(InvalidValueError, match="quantity is 'one', which is no whole number"):
        candidates_from("duffel", page("a", None, "one"))


def test_kiwis_older_format_open_jaw_and_self_transfer():
    out = {"dTime": 1799308800, "dTimeUTC": 1799305200, "aTime": 1799317800, "aTimeUTC": 1799317800}
    home = {name: time + 86400 for name, time in out.items()} | {"return": 1, "flyFrom": "OPO", "flyTo": "VIE"}
    given = {"id": "k", "flyFrom": "VIE", "flyTo": "LIS", "price": 80, "bags_price": {"1": 0, "2": 40}}
    [found] = candidates_from(
        "kiwi", [given | {"route": [out | {"fare_category": "C"}, home | {"vi_connection": True}]}]
    )
    assert (found["outbound"]["departure"], found["outbound"]["duration_minutes"]) == ("2027-01-07T08:00:00", 210)
    assert (found["destination"], found["inbound"]["origin"]) == ("LIS", "OPO")
    assert found["features"] == {"cabin": "business", "checked_bags": 1, "self_transfer": True}


@pytest.mark.parametrize(
    ("file", "features"),
    [
        ("amadeus-offers-get", {"cabin": "economy", "checked_bags": 1}),
        ("duffel-get-offers", {"cabin": "economy", "checked_bags": 1}),
        ("kiwi-tequila-items", {"cabin": "economy", "checked_bags": 0, "self_transfer": True}),
    ],
)
def test_real_responses_keep_their_fares(data, file, features):
    response = json.loads((data / f"flights/vendors/{file}.json").read_text())
    assert candidates_from(file.partition("-")[0], response)[0]["features"] == features


def kiwi_leg(name, start, end, day, **fields):
    """A leg of a multi-city result, which is shaped like a one-way itinerary."""
    times = {f"{clock}_departure": f"2027-01-{day}T08:00:00.000Z" for clock in ("local", "utc")}
    times |= {f"{clock}_arrival": f"2027-01-{day}T10:00:00.000Z" for clock in ("local", "utc")}
    return {"id": name, "flyFrom": start, "flyTo": end, "route": [times | {"airline": "TP", "return": 0}]} | fields


def test_kiwis_multi_city_result_of_two_legs_is_a_return_from_another_airport(caplog):
    out, home = kiwi_leg("a", "LHR", "LIS", "07"), kiwi_leg("b", "OPO", "LHR", "14", technical_stops=1)
    pair = {
        "price": 150,
        "currency": "GBP",
        "duration": 14400,
        "bags_price": {"hand": 0, "1": 30},
        "route": [out, home],
    }
    tour = pair | {"route": [out, kiwi_leg("c", "LIS", "OPO", "10"), home]}
    [found] = candidates_from("kiwi", [tour, pair])
    back = {"departure": "2027-01-14T08:00:00", "arrival": "2027-01-14T10:00:00", "duration_minutes": 120, "stops": 1}
    assert found["inbound"] == back | {"carrier": "TP", "origin": "OPO", "destination": "LHR"}
    assert (found["id"], found["origin"], found["destination"], found["outbound"]["stops"]) == ("a|b", "LHR", "LIS", 0)
    assert (found["price"], found["currency"], found["features"]) == (150, "GBP", {"checked_bags": 0})
    assert "left out a|c|b" in caplog.text
    # Asked for one leg, that search gives a list of lists.
    assert [each["id"] for each in candidates_from("kiwi", [[out | {"price": 80}]])] == ["a"]


def test_duffels_airports_are_those_of_its_segments():
    ends = {"origin": {"iata_code": "LGW"}, "destination": {"iata_code": "EWR"}}
    segment = ends | {"departing_at": "2027-01-07T08:20", "arriving_at": "2027-01-07T11:50"}
    part = {"origin": {"iata_code": "LON"}, "destination": {"iata_code": "NYC"}, "segments": [segment]}
    [found] = candidates_from("duffel", [{"id": "a", "total_amount": "45.00", "slices": [part]}])
    assert (found["origin"], found["destination"]) == ("LGW", "EWR")
