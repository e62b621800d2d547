"""The journal's writer: its bounds, its faults and its privacy, without a server."""

import asyncio
import errno
import json
import os
import resource
import shutil
import signal
import stat
import tempfile
import threading
import time
from contextlib import contextmanager
from types import SimpleNamespace
from unittest import mock

import duckdb
import pytest

from skydew.ranking.experiments.report import read_experiment
from skydew.ranking.journal import Joined, segments
from skydew.ranking.journal.erasure import Erased, forget
from skydew.ranking.journal.folder import locked
from skydew.ranking.journal.store import SegmentStore
from skydew.service.http import feedback
from skydew.service.monitoring import journal as writing
from skydew.service.problems import RefusalError
from tests.journals import EVEN, Writer, all_bytes, event, search, write
from tests.serving import ROOT, skydew_here, until

pytestmark = pytest.mark.slow
DAY = 86_400


def stored_bytes(folder):
    return sum(path.stat().st_size for path in segments(folder))


def test_requests_of_many_times_the_bound_are_sampled_and_cost_no_search_or_late_booking(tmp_path):
    searches = [search(n, n, model=list(EVEN)[n % 2], shares=EVEN, offers=range(40), at=1e9 + n) for n in range(200)]
    bound = sum(len(each.request) for each in searches) // 20
    writers = [Writer(tmp_path, bound) for _ in range(2)]
    for number, each in enumerate(searches):
        writers[number % 2].add_search(each)
        writers[number % 2].add([event(number, "impression", 1)])
    for writer in writers:
        writer.wait_for("written", 200)
    writers[0].add([event(number, "booking") for number in range(30)])
    for writer in writers:
        writer.close()
    assert bound / 2 < stored_bytes(tmp_path) <= bound
    assert writers[0].results + writers[1].results == {"written": 430}

    found = read_experiment(tmp_path)
    counted = [(arm["searches"], arm["bookings"]) for arm in found["phases"][0]["models"].values()]
    assert (counted, found["earlier_searches_evicted"]) == ([(100, 15)] * 2, False)
    sample = list(Joined(tmp_path))
    assert 10 < len(sample) < 100
    assert sum(each.sampling_weight for each in sample) == pytest.approx(200)
    # It spans the whole period, and each search in it has its impression.
    assert {each.search_id // 50 for each in sample} == {0, 1, 2, 3}
    assert all(offer.shown is False for each in sample for offer in each.candidates if offer.id == "offer-2")
    as_it_lies = duckdb.sql(
        f"SELECT type, count(*) FROM read_json('{tmp_path}/*.outcomes.jsonl*', union_by_name=true) GROUP BY 1"
    )
    assert dict(as_it_lies.fetchall()) == {"search": 200, "event": 30}


def test_outcomes_past_the_bound_go_oldest_first_and_are_counted_and_reported(tmp_path):
    journal = Writer(tmp_path, 8000)
    for number in range(200):
        journal.add_search(search(number, model=list(EVEN)[number % 2], shares=EVEN, offers=range(20), at=1e9 + number))
    journal.wait_for("written", 200)
    journal.close()
    found = read_experiment(tmp_path)
    evicted = 200 - found["searches"]
    assert journal.results == {"written": 200, "too_large": 200, "evicted": evicted}
    assert 7000 < stored_bytes(tmp_path) <= 8000
    assert (found["from"], found["to"]) == (
        time.strftime("%FT%T+00:00", time.gmtime(1e9 + evicted)),
        "2001-09-09T01:49:59+00:00",
    )
    assert "evicted for lack of room" in skydew_here("experiment", tmp_path)


def test_a_file_of_an_earlier_format_leaves_its_outcomes_when_it_is_evicted(tmp_path):
    [mixed] = (ROOT / "tests/released/ranker-3/journal").glob("*.jsonl")
    shutil.copy(mixed, tmp_path)
    before = read_experiment(tmp_path)["phases"]
    journal = Writer(tmp_path, mixed.stat().st_size)
    journal.add_search(search("new"))
    journal.close()
    assert not (tmp_path / mixed.name).exists()
    assert (read_experiment(tmp_path)["phases"], journal.results) == (before, {"written": 1})


def test_a_stuck_or_broken_disk_costs_requests_before_searches_and_never_waits(tmp_path):
    journal, large = Writer(tmp_path), search("large")._replace(request=b" " * (12 << 20) + b"\n")
    with locked(tmp_path):
        for _ in range(4):
            journal.add_search(large)
        assert [journal.add([large] * 3), journal.add([event("large")])] == [True, False]
    journal.wait_for("written", 7)
    assert all_bytes(tmp_path, "*.outcomes.*") == large.outcome * 7
    (tmp_path / ".lock").unlink()
    (tmp_path / ".lock").mkdir()
    journal.add([event("a"), event("b")])
    journal.close()
    assert journal.results == {"written": 7, "queue_full": 2, "write_failed": 2}


def post(journal, name):
    """Give the status with which `/feedback` answers an event."""
    body = json.dumps({"search_id": "s", "id": "offer-0", "event": name}).encode()
    upload = SimpleNamespace(begin=str, read=mock.AsyncMock(return_value=body))
    try:
        return asyncio.run(feedback.take_feedback(upload, journal, SimpleNamespace(journal_is_failing=False))).status
    except RefusalError as refusal:
        return refusal.code


def test_a_booking_is_accepted_only_once_it_is_written_and_a_stuck_write_turns_feedback_away(tmp_path, monkeypatch):
    journal = Writer(tmp_path)
    assert (post(journal, "booking"), all_bytes(tmp_path, "*.outcomes.*").count(b"booking")) == (202, 1)
    with locked(tmp_path), monkeypatch.context() as patch:
        for module in (feedback, writing):
            patch.setattr(module, "STALL_SECONDS", 0.1)
        assert post(journal, "cancellation") == "journal_unwritable"
        until(lambda: journal.is_failing)
        assert post(journal, "click") == "journal_unwritable"
    journal.wait_for("written", 2)
    assert post(journal, "click") == 202
    journal.close()


@pytest.mark.parametrize("fault", ["a lock that is held", "a full disk"])
def test_what_cannot_be_written_at_the_exit_is_written_once_by_the_next_start(tmp_path, monkeypatch, fault):
    folder, temporary = tmp_path / "journal", tmp_path / "temporary"
    temporary.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    entries = [search("hers", "her"), event("hers"), search("his", "him"), event("his")]
    stopped = Writer(folder)
    if fault == "a full disk":
        folder.mkdir()
        (folder / ".unwritten").touch()  # So that folder cannot be made.
        with mock.patch.object(SegmentStore, "append", side_effect=OSError(errno.ENOSPC, "No space left on device")):
            stopped.add(entries)
            stopped.close()
    else:
        with locked(folder):
            stopped.add(entries)
            writing.Journal.close(stopped)
        stopped.close()
    [kept] = tmp_path.rglob("*.msgpack")
    assert (segments(folder), kept.stat().st_mode & 0o077, kept.parent.stat().st_mode & 0o077) == ([], 0, 0)
    monkeypatch.setattr(time, "sleep", lambda _: None)
    erased = forget([folder], ["her"])
    assert (erased.searches, erased.events, b"hers" in kept.read_bytes()) == (1, 1, False)

    fronts = [Writer(folder), Writer(folder)]
    for front in fronts:
        front.close()
    assert all_bytes(folder, "journal-*") == entries[2].outcome + entries[3].outcome + entries[2].request
    assert not kept.exists()


def test_files_that_are_moved_to_an_archive_never_overwrite_each_other(tmp_path):
    journal = Writer(tmp_path / "journal")
    for batch in range(1, 4):
        journal.add([event(number) for number in range(50)])
        journal.wait_for("written", 50 * batch)
        for path in segments(tmp_path / "journal"):
            path.replace(tmp_path / path.name)
    journal.close()
    assert all_bytes(tmp_path).count(b"\n") == 150


def test_the_half_line_of_a_killed_writer_is_cut_off_by_the_next(tmp_path):
    first, second = event("first"), event("second")
    write(tmp_path, first)
    [segment] = segments(tmp_path)
    with segment.open("ab") as file:
        file.write(second.outcome[:20])
    write(tmp_path, second)
    assert segment.read_bytes() == first.outcome + second.outcome


@contextmanager
def files_of_at_most(size):
    """As on a full disk, a write stops part of the way, and then fails."""
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)


def test_a_full_disk_leaves_no_empty_file_and_no_half_line_and_loses_or_doubles_nothing(tmp_path):
    journal = Writer(tmp_path)
    before, large, after = event("before"), search("large")._replace(request=b"x" * (2 << 20) + b"\n"), event("after")
    journal.add([before])
    journal.wait_for("written", 1)
    with files_of_at_most(1 << 20):
        for failures in (1, 2, 3):
            journal.add_search(large)
            journal.wait_for("write_failed", failures)
        with locked(tmp_path):
            assert [path.read_bytes() for path in segments(tmp_path)] == [before.outcome + large.outcome]
        assert journal.is_failing
    journal.add([after])
    journal.wait_for("written", 5)
    journal.close()
    outcomes = before.outcome + large.outcome * 3 + after.outcome
    assert [path.read_bytes() for path in segments(tmp_path)] == [outcomes, large.request * 3]
    assert (journal.is_failing, journal.results["write_failed"]) == (False, 3)


def test_erasure_reaches_records_that_a_broken_disk_kept_waiting(tmp_path, monkeypatch):
    journal = Writer(tmp_path)
    with mock.patch.object(SegmentStore, "append", side_effect=OSError(errno.ENOSPC, "No space left on device")):
        journal.add([search("hers", "her"), event("hers", "booking"), search("his", "him")])
        journal.wait_for("write_failed", 3)
        monkeypatch.setattr(time, "sleep", lambda _: None)
        forget([tmp_path], ["her"])
    journal.add_search(search("afterwards", "her"))
    journal.wait_for("written", 2)
    journal.close()
    assert [each.search_id for each in Joined(tmp_path)] == ["his", "afterwards"]
    assert b"hers" not in all_bytes(tmp_path)


@pytest.mark.parametrize(("given", "folder_mode", "file_mode"), [(0o755, 0o700, 0o600), (0o2775, 0o2770, 0o660)])
def test_only_the_owner_and_a_chosen_group_can_read(tmp_path, monkeypatch, given, folder_mode, file_mode):
    def modes(*paths):
        return {stat.S_IMODE(path.stat().st_mode) for path in paths}

    (folder := tmp_path / "journal").mkdir()
    folder.chmod(given)
    (folder / "journal-1.jsonl").write_bytes(search("a", "her").request + search("b", "him").request)
    (folder / "journal-1.jsonl").chmod(0o664)
    journal = Writer(folder, 32_000)
    journal.add([search("c", "her"), search("d", "him")])
    journal.close()
    assert (modes(folder), modes(*folder.iterdir())) == ({folder_mode}, {file_mode})
    skydew_here("join", folder, "-o", tmp_path / "log.jsonl")
    monkeypatch.setattr(time, "sleep", lambda _: None)
    assert forget([folder], ["her"]).searches == 2
    assert (modes(*folder.iterdir()), modes(tmp_path / "log.jsonl")) == ({file_mode}, {0o600})


def test_feedback_is_counted_once_for_the_model_of_its_search_in_another_process(tmp_path):
    ranking, listening = Writer(tmp_path), Writer(tmp_path)
    bookings = [event("a", "booking", value=40, event_id=name) for name in (1, 2, 1)]
    listening.add([event("b"), event("b"), *bookings, event("nobody's")])
    listening.wait_for("written", 6)
    ranking.add([search("a"), search("b", model="trial")])
    ranking.close()
    listening.close()
    assert listening.feedback == {("trial", "click", 0): 1, ("ranker", "booking", 40): 2, ("unknown", "click", 0): 1}


def test_erasure_under_load_leaves_nothing_of_one_user_and_all_of_the_others(tmp_path):
    writers, stop, sent = [Writer(tmp_path, 4 << 20) for _ in range(2)], threading.Event(), []

    def load():
        while not stop.wait(0.01) and len(sent) < 1000:
            sent.append(name := f"other-{len(sent)}")
            writers[len(sent) % 2].add_search(search(name, "bystander"))
            writers[0].add([event(name)])

    (loading := threading.Thread(target=load)).start()
    for number in range(20):
        writers[number % 2].add_search(search(f"her-search-{number}", "zoë@example.org", secret="key" * (number % 2)))
        writers[1].add([event(f"her-search-{number}", "booking")])
        time.sleep(0.03)
    (tmp_path / "journal-torn.jsonl").write_bytes(search("her-search-0", "zoë@example.org").request[:-9])
    try:
        erased = forget([tmp_path], ["zoë@example.org"], "key")
        writers[0].add([event("her-search-3", "cancellation")])
        assert len(list(Joined(tmp_path))) > 0
    finally:
        stop.set()
        loading.join()
    for writer in writers:
        writer.close()
    assert erased == Erased(searches=20, events=20, unreadable=1)
    assert not [trace for trace in (b"example.org", b"her-search", b"hmac") if trace in all_bytes(tmp_path)]
    assert {each.search_id: each.gains().sum() for each in Joined(tmp_path)} == dict.fromkeys(sent, 1)


def test_erasure_reaches_records_that_a_new_journal_has_yet_to_write(tmp_path, monkeypatch):
    journal = Writer(tmp_path)
    journal.add_search(search("first", "her"))
    monkeypatch.setattr(time, "sleep", lambda _: journal.close())
    assert forget([tmp_path], ["her"]) == Erased(searches=1)


def test_records_past_the_age_limit_go_while_the_service_is_idle(tmp_path):
    now = time.time()
    young = search("young", at=now - 6.9 * DAY)
    write(tmp_path, search("old", at=now - 7.1 * DAY), event("old", at=now - 7.05 * DAY), young)
    (tmp_path / "journal-0.jsonl").write_bytes(b"half a li\n")
    os.utime(tmp_path / "journal-0.jsonl", (0, 0))
    journal = Writer(tmp_path, days=7)
    journal.wait_for("expired", 3)
    journal.close()
    assert all_bytes(tmp_path) == young.outcome + young.request
