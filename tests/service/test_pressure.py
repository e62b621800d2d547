"""Shedding, caps, and clients that stall or leave."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from skydew.service.policy import Policy, Verdict
from skydew.service.scheduler import Job, Scheduler
from tests.pictures import encoded
from tests.serving import Service, problem, until

# Tiny to send, and about a hundred and fifty tiles to compute.
SCENE = "/detect?scale=20", encoded(np.zeros((512, 512), np.uint8))


def test_a_burst_is_shed_with_advice_and_counts_against_the_objective(tile):
    with Service(workers=1, deadline_ms=1) as service, ThreadPoolExecutor(12) as pool:
        answers = list(pool.map(lambda _: service.post("/detect", content=tile), range(120)))
        shed = [answer for answer in answers if answer.status_code != 200]
        assert 0 < len(shed) < 120
        assert all(name in problem(shed[0], 503, "overloaded") for name in ("X-Deadline-Ms", "SKYDEW_DEADLINE_MS"))
        assert shed[0].headers["retry-after"] == "1"
        objective = service.get("/slo").json()["endpoints"]["detect"]
        assert (objective["eligible"], objective["met"]) == (120, False)
        assert service.post("/detect", content=tile).status_code == 200
        waiting = pool.map(
            lambda _: service.post("/detect", content=tile, headers={"X-Deadline-Ms": "60000"}), range(24)
        )
        assert {answer.status_code for answer in waiting} == {200}


def test_scenes_let_tiles_pass_fill_the_queue_and_stop_when_their_clients_go(tile):
    with Service(workers=1, max_queued_requests=1, max_megapixels=3000) as service:
        endless = "/detect?scale=100", SCENE[1]
        with service.start_post(*endless):
            until(lambda: service.metric("skydew_queued_bytes") and not service.metric("skydew_queued_requests"))
            assert service.post("/detect", content=tile).status_code == 200
            with service.start_post(*endless):
                until(lambda: service.metric("skydew_queued_requests") == 1)
                assert "queue is full" in problem(service.post(SCENE[0], content=SCENE[1]), 503, "overloaded")
                assert service.get("/readyz").status_code == 200
        until(lambda: service.metric("skydew_requests_total", status="499") == 2)
        assert service.metric("skydew_queued_bytes") == 0


def test_bytes_are_capped_and_a_stalled_upload_gets_408(tile):
    with Service(max_queued_bytes=4 << 20, upload_timeout_seconds=3) as service:
        with service.start_post("/detect", bytes(3 << 20), length=4 << 20) as stalled:
            until(lambda: service.metric("skydew_queued_bytes") == 3 << 20)
            assert "MAX_QUEUED_BYTES" in problem(service.post("/detect", content=bytes(2 << 20)), 503, "overloaded")
            assert service.post("/detect", content=tile).status_code == 200
            assert stalled.recv(100).startswith(b"HTTP/1.1 408")
        assert service.metric("skydew_queued_bytes") == 0


@pytest.mark.parametrize("size", [1, 100])
def test_work_for_a_client_that_has_gone_never_runs_and_a_fault_spares_the_worker(size):
    scheduler, release, outcomes = Scheduler(Policy(1, 9, {"detect": 0.01}), 1), threading.Event(), {}

    def submit(name, run):
        job = Job("detect", size, False, 0, 1e12, run=run, done=lambda outcome: outcomes.update({name: outcome}))
        assert scheduler.submit(job) is Verdict.ADMITTED
        return job

    submit("faulty", lambda _: release.wait() / 0)
    scheduler.abandon(submit("gone", lambda _: b"computed"))
    submit("last", lambda _: b"answer")
    release.set()
    until(lambda: "last" in outcomes)
    scheduler.close()
    assert (type(outcomes["faulty"]), outcomes["gone"].code, outcomes["last"]) == (
        ZeroDivisionError,
        "client_gone",
        b"answer",
    )
