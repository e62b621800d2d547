"""Logs as Spark, Hive, BigQuery and spreadsheets write them."""

import bz2
import gzip
import json
import random
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import pyarrow
import pytest
from pyarrow import csv, dataset, parquet

from skydew.errors import InvalidValueError
from skydew.models.ranker.data.feature_store import fingerprint
from skydew.models.ranker.logs import read_logs
from skydew.models.ranker.logs.files import refuse_writing_among
from skydew.models.ranker.logs.writing import write_log
from skydew.ranking.request import parse
from skydew.ranking.search_log import LoggedSearch

ROWS = [
    {
        "search_id": str(1_798_000_000_000_001 + search),
        "kind": ("exact", "fuzzy")[search % 2],
        "searched_on": f"2026-12-1{search // 2}",
        "id": f"o{place}",
        "origin": "PEK",
        "destination": "NRT",
        "price": 100 + 7 * search + place,
        "outbound.departure": f"2027-01-07T0{place}:20:00",
        "outbound.stops": place % 2,
        "features.bags": place,
        "position": place + 1,
        "clicked": place == search % 4,
    }
    for search in range(6)
    for place in range(4)
]


def meaning(path):
    found = {}
    for _, search in read_logs([path]):
        offers = search.shortlist().offers
        columns = (offers.price, offers.outbound.departure.local, offers.outbound.stops, search.positions())
        own = [(each.id, each.clicked, each.features) for each in search.candidates]
        assert search.search_id not in found
        found[search.search_id] = (search.kind, search.query.searched_on, own, [each.tolist() for each in columns])
    return found


def write(path, rows=ROWS, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    writer = csv.write_csv if ".csv" in path.name else parquet.write_table
    writer(pyarrow.Table.from_pylist(rows), path, **options)
    return path


def nested(whole=int):
    def offer(row):
        outbound = {"departure": row["outbound.departure"], "stops": whole(row["outbound.stops"])}
        own = {name: row[name] for name in ("id", "origin", "destination", "price", "clicked")}
        features = {"bags": whole(row["features.bags"])}
        return own | {"outbound": outbound, "inbound": None, "position": whole(row["position"]), "features": features}

    searches = [ROWS[start : start + 4] for start in range(0, len(ROWS), 4)]
    return [
        {"search_id": first["search_id"], "kind": first["kind"], "query": {"searched_on": first["searched_on"]}}
        | {"candidates": list(map(offer, [first, *others]))}
        for first, *others in searches
    ]


def lines(records):
    return "\n".join(map(json.dumps, records)).encode()


def shuffled_parts(folder):
    rows = random.Random(0).sample(ROWS, len(ROWS))
    for part in range(3):
        write(folder / f"part-{part}.{'csv' if part else 'snappy.parquet'}", rows[part::3])
    (folder / "_SUCCESS").touch()


def rotated(folder):
    for day, (suffix, pack) in enumerate({"gz": gzip.compress, "bz2": bz2.compress}.items()):
        plain = write(folder / f"day-{day}.csv", ROWS[8 * day : 8 * day + 8])
        plain.with_suffix(f".csv.{suffix}").write_bytes(pack(plain.read_bytes()))
        plain.unlink()
    (folder / "day-2.jsonl.gz").write_bytes(gzip.compress(lines(nested()[4:])))


def partitioned(folder):
    table, names = pyarrow.Table.from_pylist(ROWS), ["searched_on", "kind"]
    dataset.write_dataset(table, folder, format="parquet", partitioning=names, partitioning_flavor="hive")


def partitioned_json(folder):
    for search in nested():
        (part := folder / f"kind={search.pop('kind')}").mkdir(exist_ok=True)
        (part / f"{search['search_id']}.json").write_bytes(lines([search]))


def work_folders(folder):
    for name in ("part-0.parquet", "_temporary/0/part-0.parquet", ".staging/part-0.parquet"):
        write(folder / name)


def int96(folder):
    name = "outbound.departure"
    rows = [row | {name: datetime.fromisoformat(row[name]) - timedelta(hours=8)} for row in ROWS]
    write(folder / "log.parquet", rows, use_deprecated_int96_timestamps=True)


def typed_and_nested(folder):
    searches = nested()
    for search in searches:
        search["query"]["searched_on"] = date.fromisoformat(search["query"]["searched_on"])
        for offer in search["candidates"]:
            offer["price"] = Decimal(offer["price"])
    write(folder / "log.parquet", searches)


def features_in_a_map(folder):
    table = pyarrow.Table.from_pylist(ROWS).drop_columns("features.bags")
    bags = pyarrow.array([[("bags", row["features.bags"])] for row in ROWS], pyarrow.map_("string", "int64"))
    parquet.write_table(table.append_column("features", bags), folder / "log.parquet")


def empty_shards(folder):
    for part in (0, 6):
        write(folder / f"part-{part}.csv", ROWS[part // 6 :: 2])
    for name, content in {
        "1.json": b"",
        "2.csv": b"",
        "3.csv.gz": gzip.compress(b""),
        "4.csv": b"\xef\xbb\xbf\r\n",
    }.items():
        (folder / f"part-{name}").write_bytes(content)
    write(folder / "part-5.parquet", [])


def tables_around_searches(folder):
    write(folder / "a.csv", ROWS[4::2])
    (folder / "b.json").write_bytes(lines(nested()[:1]))
    write(folder / "c.csv", ROWS[5::2])


def binary_strings(folder):
    write(
        folder / "log.parquet", [{k: v.encode() if isinstance(v, str) else v for k, v in row.items()} for row in ROWS]
    )


def nested_binary_strings(folder):
    searches = nested()
    for offer in (offer for search in searches for offer in search["candidates"]):
        offer |= {"origin": b"PEK", "id": offer["id"].encode()}
    write(folder / "log.parquet", searches)


def utc_in_json(folder):
    searches = nested()
    searches[0]["query"]["searched_on"] += " 09:00:00 UTC"
    for leg in (offer["outbound"] for search in searches for offer in search["candidates"]):
        leg["departure"] = f"{datetime.fromisoformat(leg['departure']) - timedelta(hours=8)} UTC"
    (folder / "a.json").write_bytes(lines(searches))


@pytest.mark.parametrize(
    "make",
    [
        *(shuffled_parts, rotated, partitioned, partitioned_json, work_folders, int96),
        *(typed_and_nested, features_in_a_map, empty_shards, tables_around_searches),
        *(binary_strings, nested_binary_strings, utc_in_json),
        pytest.param(lambda folder: write(folder / "20261227_090000_00001_abcde_0"), id="no suffix"),
        pytest.param(lambda folder: (folder / "a.json").write_bytes(lines(nested(whole=str))), id="BigQuery"),
        pytest.param(lambda folder: (folder / "000000000000").write_bytes(lines(ROWS)), id="flat JSON"),
    ],
)
def test_it_reads_like_a_clean_log(tmp_path, make):
    (tmp_path / "logs").mkdir()
    make(tmp_path / "logs")
    assert meaning(tmp_path / "logs") == meaning(write(tmp_path / "clean.csv"))


@pytest.mark.parametrize("rounded", ["1.79800E+15", "1,798E+15", "1798000000000000", 1.798e18])
def test_rounded_ids_are_refused(tmp_path, rounded):
    with pytest.raises(InvalidValueError, match="was rounded"):
        meaning(
            write(
                tmp_path / "log.parquet", [row | {"search_id": rounded} for row in (ROWS[0], ROWS[0] | {"price": 99})]
            )
        )


def test_a_delta_table_and_a_cut_archive_are_named(tmp_path):
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(write(tmp_path / "table/a.csv").read_bytes())[:-30])
    with pytest.raises(InvalidValueError, match=r"a\.csv\.gz is damaged or cut short"):
        meaning(tmp_path / "a.csv.gz")
    (tmp_path / "table/_delta_log").mkdir()
    with pytest.raises(InvalidValueError, match="Delta table"):
        meaning(tmp_path / "table")


def test_daily_files_that_each_count_from_one_stay_apart_and_strangers_are_named(tmp_path, caplog):
    write(tmp_path / "monday.csv")
    write(tmp_path / "tuesday.csv", [row | {"price": row["price"] + 1} for row in ROWS])
    (tmp_path / "wednesday.avro").write_bytes(b"Obj\1")
    assert [len(search.candidates) for _, search in read_logs([tmp_path])] == [4] * 12
    assert all(words in caplog.text for words in ("occur in several files", "wednesday.avro"))


def test_a_file_in_another_partition_is_other_data(tmp_path):
    first, second = (write(tmp_path / f"kind={kind}/a.csv") for kind in ("exact", "fuzzy"))
    assert fingerprint([first]) != fingerprint([second])


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_rules_and_rates_survive_a_table(tmp_path, suffix):
    query = {"destinations": ["North America", "JP"], "exclude_carriers": ["NH"], "currency": "EUR"}
    search = nested()[0] | {"query": query | {"rates": {"USD": 0.9}, "max_duration_minutes": 600}}
    search |= {"rules": {"pin": ["o 1"], "boost": {"O.2": -1}, "guarantee": {"cheapest": 3}}}
    search = parse(search | {"diversity": {"max_per_carrier": 2}}, LoggedSearch)
    write_log([search], tmp_path / f"log.{suffix}")
    [(_, read)] = read_logs([tmp_path])
    assert (read.query, read.rules, read.diversity) == (search.query, search.rules, search.diversity)


def export(path, first, last, clicks=True):
    """Write the searches from `first` to before `last`, in the format of the suffix."""
    searches, rows = nested()[first:last], [dict(row) for row in ROWS[4 * first : 4 * last]]
    for offer in [*rows, *(offer for search in searches for offer in search["candidates"])]:
        offer["clicked"] &= clicks
    path.parent.mkdir(exist_ok=True)
    return path.write_bytes(lines(searches)) if path.suffix == ".json" else write(path, rows)


@pytest.mark.parametrize("names", ["a.json b.json", "b.json a.json", "a.csv b.parquet", "a.csv b.json", "b.csv a.json"])
def test_searches_that_were_exported_twice_count_once_with_their_late_clicks(tmp_path, caplog, names):
    early, late = names.split()
    export(tmp_path / "logs" / early, 0, 1)
    export(tmp_path / "logs" / f"{early[0]}-intraday{early[1:]}", 1, 4, clicks=False)
    export(tmp_path / "logs" / late, 1, 6)
    assert meaning(tmp_path / "logs") == meaning(write(tmp_path / "clean.csv"))
    assert "more than once" in caplog.text


@pytest.mark.parametrize("rows", [ROWS + ROWS[1::5], [row for row in ROWS for _ in range(2)], ROWS * 2])
def test_redelivered_rows_count_once(tmp_path, caplog, rows):
    assert meaning(write(tmp_path / "log.csv", rows)) == meaning(write(tmp_path / "clean.csv"))
    assert "more than once" in caplog.text


def test_redelivered_lines_and_offers_count_once_but_another_search_of_that_id_is_refused(tmp_path):
    searches = nested() + nested()[:2]
    searches[3]["candidates"] *= 2
    (log := tmp_path / "log.json").write_bytes(lines(searches))
    assert meaning(log) == meaning(write(tmp_path / "clean.csv"))
    searches[-1]["candidates"].pop()
    log.write_bytes(lines(searches))
    with pytest.raises(InvalidValueError, match=r"log\.json:8: .* appears again"):
        meaning(log)


def test_offers_without_ids_may_be_alike_but_a_copy_of_their_file_counts_once(tmp_path):
    for name in ("a.csv", "a - Copy.csv"):
        (tmp_path / name).write_text("search_id,features.x,clicked\n1,5,0\n1,5,0\n1,6,1\n")
    assert [len(search.candidates) for _, search in read_logs([tmp_path, tmp_path / "a.csv"])] == [3]


def test_daily_json_files_that_each_count_from_one_keep_their_order(tmp_path):
    for day in (1, 2):
        searches = [{"search_id": n, "candidates": [{"features": {"x": 10 * day + n}}]} for n in (1, 2)]
        (tmp_path / f"{day}.json").write_bytes(lines(searches))
    assert [search.candidates[0].features["x"] for _, search in read_logs([tmp_path])] == [11, 12, 21, 22]


@pytest.mark.parametrize("named", ["kind=exact", "kind=exact/a.parquet"])
def test_a_part_of_a_delta_table_is_refused(tmp_path, monkeypatch, named):
    write(tmp_path / "kind=exact/a.parquet")
    (tmp_path / "_delta_log").mkdir()
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InvalidValueError, match="Delta table"):
        meaning(Path(named))


@pytest.mark.parametrize(
    ("cell", "note"),
    [
        (r'"a \"b\", c"', 'a "b", c'),
        (r'"15\""', '15"'),
        (r'"\"a\" \\"', '"a" \\'),
        (r'"C:\"', "C:\\"),
        (r'"a \""b\"", c"', r"a \"b\", c"),
    ],
)
def test_quotes_are_read_as_spark_escapes_them_and_as_the_standard_does(tmp_path, cell, note):
    (tmp_path / "a.csv").write_text(f"search_id,features.note,features.x,clicked\n1,{cell},\\N,1\n1,{cell},2,0\n")
    [(_, search)] = read_logs([tmp_path])
    assert [each.features for each in search.candidates] == [{"note": note}, {"note": note, "x": 2}]


@pytest.mark.parametrize("int96", [False, True])
@pytest.mark.parametrize("hours", [(0, 3.5), (8, 12.5)], ids=["UTC", "local"])
def test_a_flights_duration_shows_on_which_clock_parquets_times_are(tmp_path, caplog, hours, int96):
    departure, arrival = (datetime.fromisoformat("2027-01-07") + timedelta(hours=each) for each in hours)
    times = {"outbound.departure": departure, "outbound.arrival": arrival, "outbound.duration_minutes": 210}
    log = write(tmp_path / "a.parquet", [ROWS[0] | times], use_deprecated_int96_timestamps=int96)
    [(_, search)] = read_logs([log])
    assert (search.shortlist().offers.outbound.departure.local % 1440 / 60).tolist() == [8]
    assert not caplog.text


def test_parquets_times_are_taken_as_local_with_a_warning_where_nothing_shows_their_clock(tmp_path, caplog):
    rows = [row | {"outbound.departure": datetime.fromisoformat(row["outbound.departure"])} for row in ROWS]
    assert meaning(write(tmp_path / "a.parquet", rows)) == meaning(write(tmp_path / "clean.csv"))
    assert "BigQuery" in caplog.text


def test_a_run_may_not_write_where_its_logs_are_read(tmp_path):
    with pytest.raises(InvalidValueError, match="would be read as part of the logs"):
        refuse_writing_among([tmp_path], tmp_path / "runs/mine")
    refuse_writing_among([tmp_path], tmp_path / "_runs/mine")
    refuse_writing_among([tmp_path / "logs"], tmp_path / "runs/mine")


def test_a_named_partition_keeps_its_code_and_the_columns_that_only_a_later_file_has(tmp_path):
    folder = tmp_path / "features.code=007"
    write(folder / "day=1/a.parquet", [{"search_id": 1, "clicked": True}])
    write(folder / "day=2/a.parquet", [{"search_id": 2, "clicked": True, "booked": True}])
    (folder / "latest").symlink_to("day=2")
    offers = [offer for _, search in read_logs([folder]) for offer in search.candidates]
    assert [(each.features, each.booked) for each in offers] == [({"code": "007"}, None), ({"code": "007"}, True)]


def test_parquets_padded_text_and_empty_rows_change_nothing(tmp_path):
    padded = [{name: f"{value}  " for name, value in row.items()} for row in ROWS]
    padded[1]["search_id"] = ROWS[1]["search_id"]
    padded.insert(6, dict.fromkeys(ROWS[0]))
    for name, rows in (("plain", ROWS), ("padded", padded)):
        parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / f"{name}.parquet")
    assert meaning(tmp_path / "padded.parquet") == meaning(tmp_path / "plain.parquet")


def test_a_point_in_parquets_text_is_in_doubt_beside_decimal_commas(tmp_path):
    def read(price):
        rows = [row | {"price": price, "features.miles": "1.400"} for row in ROWS]
        parquet.write_table(pyarrow.Table.from_pylist(rows), tmp_path / "log.parquet")
        return next(read_logs([tmp_path / "log.parquet"]))[1].candidates[0].features["miles"]

    assert read("2380.5") == 1.4
    with pytest.raises(InvalidValueError, match=r"row 1: features.miles '1.400' could have thousands or decimals"):
        read("2380,5")


def test_what_a_letor_row_leaves_out_is_zero(tmp_path):
    (tmp_path / "log.txt").write_text("1 qid:1 1:0.5\n0 qid:1\n2 qid:2 7:-3\n")
    found = [offer.features for _, search in read_logs([tmp_path / "log.txt"]) for offer in search.candidates]
    assert found == [{"1": 0.5, "7": 0}, {"1": 0, "7": 0}, {"1": 0, "7": -3}]
