"""The journal, `/feedback` and `skydew join`."""

import csv
import json
import sys

import psutil
import pytest

from skydew.models.ranker.logs import read_logs
from skydew.models.ranker.logs.writing import write_log
from skydew.ranking.journal import Joined, segments
from skydew.ranking.sample import sample_search
from tests.journals import all_bytes
from tests.service.operating import add_trial, route
from tests.serving import PRETRAINED, Service, problem, run, skydew_here, until

pytestmark = pytest.mark.slow

BASE_INSTALL = "import sys; sys.modules.update(torch=None, pyarrow=None); from skydew.cli.main import main; main()"


def test_what_was_shown_and_clicked_survives_a_kill(tmp_path):
    (models := tmp_path / "models").mkdir()
    (models / "ranker").symlink_to(PRETRAINED / "ranker")
    add_trial(models, "ranker")
    route(models, 'rank.shadow = "next-ranker"')
    with Service(models=models, journal=tmp_path / "journal", explore_share=0.5, fronts=2) as service:

        def tell(search_id, offer, event):
            return service.post("/feedback", json=[{"search_id": search_id, "id": offer, "event": event}] * 2)

        assert tell("7", "offer-3", "booking").json() == {"accepted": 2}
        search = sample_search(12) | {"query": {"depart_hours": [6, 20]}, "diversity": {"max_per_destination": 1}}
        search["candidates"][0]["features"] = {"note": "=1+1", "taste": [0.5, 2]}
        bodies = [json.dumps(search | {"search_id": name}, indent=1) for name in (7, "=A1", 7, None)]
        answers = [service.post("/rank", content="\ufeff" + body).json() for body in bodies]
        answers.append(service.post("/rank", json=sample_search(1100) | {"top_k": 5}).json())
        for _ in range(2):
            tell(answers[3]["search_id"], answers[3]["ranking"][1]["id"], "click")
        tell("nobody's", 1, "click")
        assert "event" in problem(tell(7, 1, "like"), 422, "invalid_value")
        assert "MAX_FEEDBACK_BYTES" in problem(service.post("/feedback", content=b" " * 300_000), 413, "limit_exceeded")
        until(lambda: service.metric("skydew_shadow_requests_total", result="compared"))
        until(lambda: service.metric("skydew_journal_records_total", result="written") == 13)
        assert service.metric("skydew_feature_missing_ratio", model="next-ranker") == 0
        for front in service.processes("front"):
            front.kill()
    with segments(tmp_path / "journal")[0].open("ab") as file:
        file.write(b'{"type":"search","search_id":"torn')

    said = run(sys.executable, "-c", BASE_INSTALL, "join", tmp_path / "journal", "-o", tmp_path / "log.jsonl").stderr
    assert all(f"{what}: 1" in said for what in ("unreadable lines", "none of these folders"))
    log = [search for _, search in read_logs([tmp_path / "log.jsonl"])]
    for search, answer in zip(log, [answers[index] for index in (0, 1, 3, 4)], strict=True):
        shown = [(each.position, each.id, each.scores["served"]) for each in search.candidates if each.shown is None]
        assert shown == [(place, row["id"], row["score"]) for place, row in enumerate(answer["ranking"], 1)]
        assert (search.search_id, search.served.version) == (answer["search_id"], answer["model"]["version"])
    assert [(each.id, each.booked) for each in log[0].candidates if each.clicked] == [("offer-3", True)]
    assert [(each.position, each.booked) for each in log[2].candidates if each.clicked] == [(2, False)]
    assert len(log[3].candidates) == 1100

    for suffix in ("csv", "parquet"):
        write_log(Joined(tmp_path / "journal"), tmp_path / f"log.{suffix}")
        table = [search for _, search in read_logs([tmp_path / f"log.{suffix}"])][1]
        assert (table.search_id, table.query, table.served) == ("=A1", log[1].query, log[1].served)
        assert [each.features for each in table.candidates] == [each.features for each in log[1].candidates]
    with (tmp_path / "log.csv").open() as file:
        assert not any(cell.startswith("=") for row in csv.reader(file) for cell in row)


def test_a_full_disk_turns_feedback_away_from_every_front_and_loses_none(tmp_path):
    with Service(only="ranker", journal=tmp_path / "journal", fronts=2, api_key="k", access_log=False) as service:
        service.headers.update({"Authorization": "Bearer k", "Connection": "close"})
        search = sample_search(3) | {"search_id": "s"}
        accepted = []

        def book():
            booking = {"search_id": "s", "id": f"offer-{len(accepted)}", "event": "booking", "value": 120}
            # The repeats make it too long for the limit below, under which the log can still grow.
            answer = service.post("/feedback", json=[booking] * 500)
            accepted.extend([booking["id"]] if answer.status_code == 202 else [])
            return answer

        service.post("/rank", json=search).raise_for_status()
        until(lambda: service.metric("skydew_journal_records_total", result="written"))
        fronts = service.processes("front")
        limits = fronts[0].rlimit(psutil.RLIMIT_FSIZE)
        for front in fronts:
            front.rlimit(psutil.RLIMIT_FSIZE, (20_000, limits[1]))
        problem(book(), 503, "journal_unwritable")
        until(lambda: service.metric("skydew_journal_records_total", result="write_failed"))
        # Only one front has met the fault, and each new connection may reach either.
        for _ in range(20):
            problem(book(), 503, "journal_unwritable")
        assert service.post("/rank", json=sample_search(3) | {"search_id": "t"}).status_code == 200

        for front in fronts:
            front.rlimit(psutil.RLIMIT_FSIZE, limits)
        until(lambda: book().status_code == 202)
        # The booking that met the fault was kept, and counts once with its repeat.
        until(lambda: service.metric("skydew_feedback_value_total") == 120)
        until(lambda: service.metric("skydew_journal_records_total", result="written") == 1002)
        for headers in ({"Authorization": ""}, {"Authorization": "Bearer wrong"}):
            scraped = service.get("/metrics", headers=headers).raise_for_status().text
            assert ("skydew_feedback" in scraped, "skydew_requests_total" in scraped) == (False, True)
    joined = {
        each.search_id: {offer.id for offer in each.candidates if offer.booked} for each in Joined(tmp_path / "journal")
    }
    assert joined == {"s": {"offer-0"}, "t": set()}


def test_without_a_journal_feedback_names_the_setting(service):
    assert "SKYDEW_JOURNAL" in problem(service.post("/feedback", json=[]), 404, "not_found")


def test_a_canary_is_read_and_a_user_forgotten_while_the_service_runs(tmp_path, monkeypatch):
    (models := tmp_path / "models").mkdir()
    (models / "ranker").symlink_to(PRETRAINED / "ranker")
    add_trial(models, "ranker")
    route(models, "rank.shares = { ranker = 1, next-ranker = 1 }")
    (models / "places.toml").write_text('warm = ["TH", "ID"]')
    journal, search = tmp_path / "journal", sample_search(8) | {"query": {"destinations": ["warm"]}}
    monkeypatch.setenv("SKYDEW_JOURNAL_SECRET", "key")
    with Service(models=models, journal=journal, journal_secret="key", explore_share=0.5, fronts=2) as service:

        def rank(headers=None, **fields):
            return service.post("/rank", json=search | fields, headers=headers).raise_for_status().json()

        repeats = [rank(search_id="private", user={"id": "user-x"}, journal=False) for _ in range(8)]
        assert repeats == repeats[:1] * 8
        for number in range(30):
            rank(search_id=f"search-{number}.", user={"id": f"user-{number % 15}"}, rules={"pin": ["offer-2"]})
            booking = {"search_id": f"search-{number}.", "id": "offer-2", "event": "booking", "value": 5}
            service.post("/feedback", json=booking).raise_for_status()
        for number in range(4):
            rank({"X-Route-Key": "tenant-1"}, search_id=number, user={"id": f"user-of-tenant-{number}"}, kind="exact")
        for name, seconds in (("booking", 30), ("cancellation", 20), ("booking", 10), ("booking", 30)):
            event = {"search_id": 0, "id": "offer-2", "event": name, "value": seconds, "time": 1e9 + seconds}
            service.post("/feedback", json=event).raise_for_status()
        assert "2 searches, 2 events" in skydew_here("forget", journal, "user-3")
        until(lambda: service.metric("skydew_feedback_value_total", model="next-ranker"))
    kept = all_bytes(journal)
    assert not [trace for trace in (b"user-", b"tenant", b"private", b"search-3.", b"search-18.") if trace in kept]
    assert {tuple(each.query.destinations) for each in Joined(journal)} == {("TH", "ID")}
    [phase] = json.loads(skydew_here("experiment", journal, "--json"))["phases"]
    totals = [sum(arm[name] for arm in phase["models"].values()) for name in ("users", "bookings", "value")]
    assert (phase["shares"], totals) == ({"ranker": 0.5, "next-ranker": 0.5}, [15, 29, 170])
    assert (sum(arm["searches"] for arm in phase["kinds"]["exact"].values()), len(phase["salt"])) == (4, 8)
