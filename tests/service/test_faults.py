"""Processes that hang, fail to start or fail to load, and a models folder that misbehaves."""

import json
import os
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import psutil
import pytest

from skydew.ranking.sample import sample_search
from tests.service.operating import add_trial, has_ended, route
from tests.serving import PRETRAINED, SKYDEW, Service, problem, skydew, until

pytestmark = pytest.mark.slow

EXTRAS = Path(__file__).with_name("extras")
LARGE = list(range(100))


@pytest.fixture
def faults(tmp_path):
    (folder := tmp_path / "faults").mkdir()
    return folder


@pytest.fixture
def variables(faults):
    return {"FAULTS": str(faults), "PYTHONPATH": os.pathsep.join([str(EXTRAS), os.environ.get("PYTHONPATH", "")])}


@pytest.fixture
def models(tmp_path):
    shutil.copytree(PRETRAINED / "ranker", tmp_path / "models/ranker")
    put_scorer(tmp_path / "models", "first")
    return tmp_path / "models"


@pytest.fixture
def service(models, variables):
    with Service(models=models, variables=variables, workers=1, reload_seconds=0.05) as running:
        running.headers["Connection"] = "close"
        yield running


def put_scorer(models, version):
    folder = shutil.copytree(PRETRAINED / "ranker", models.parent / f"scorer-{version}")
    manifest = json.loads((folder / "manifest.json").read_text()) | {"task": "scorer", "version": version}
    (folder / "manifest.json").write_text(json.dumps(manifest))
    (models / ".new").symlink_to(folder)
    (models / ".new").replace(models / "scorer")


def losses(service, reason):
    return [line for line in service.logged("process lost") if reason in line["reason"]]


def test_a_third_kind_of_model_gets_all_that_the_others_have(service, models):
    assert [service.post("/score", json=body).json()["count"] for body in ([7], LARGE)] == [1, 100]
    problem(service.post("/score", json="seven"), 422, "invalid_value")
    tensor = {"name": "request", "shape": [1], "datatype": "BYTES", "data": ["[1, 2]"]}
    (output,) = service.post("/v2/models/scorer/infer", json={"inputs": [tensor]}).json()["outputs"]
    assert (output["datatype"], output["data"]) == ("INT64", [2])
    assert service.get("/slo").json()["endpoints"]["score"]["eligible"] == 2
    assert service.metric("skydew_model_requests_total", endpoint="score", status="200") == 3
    assert "/score" in service.get("/openapi.json").json()["paths"]

    (models / "next").symlink_to("scorer")
    route(models, 'score.shadow = "next"')
    until(lambda: service.post("/score", json=[7]) and service.metric("skydew_shadow_agreement_sum", model="next"))


def test_a_hung_front_is_replaced(service):
    with pytest.raises(httpx.TransportError):
        service.post("/score?hang", json=[7])
    assert service.post("/score", json=[7]).status_code == 200
    assert len(until(lambda: losses(service, "hung"))) == service.metric("skydew_process_restarts_total") == 1


def test_a_process_whose_thread_hangs_is_replaced_and_slow_progress_is_no_hang(models, variables):
    settings = {"variables": variables | {"HUNG_SECONDS": "2"}, "workers": 1}
    with Service(models=models, **settings) as service, ThreadPoolExecutor() as clients:
        service.headers["Connection"] = "close"
        assert service.post("/score?crawl", json=LARGE).status_code == 200
        problem(service.post("/score?block", json=LARGE), 503, "process_lost")
        small = clients.submit(service.post, "/score?block", json=[7])
        assert "stuck" in until(lambda: service.get("/readyz").json().get("detail"))
        assert isinstance(small.exception(), httpx.TransportError)
        assert [service.post("/score", json=body).status_code for body in ([7], LARGE)] == [200, 200]
        assert service.get("/readyz").status_code == 200
        assert sorted(line["role"] for line in losses(service, "hung in a worker thread")) == ["bulk", "front"]

        with pytest.raises(httpx.TransportError):
            service.post("/score?block-early", json=[7])
        assert "in prepare" in service.logged("a worker thread hung")[2]["traceback"]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("spawn", "Cannot allocate memory"), ("start-bulk", "status 3"), ("load", "the device is gone")],
)
def test_a_replacement_that_fails_is_counted_with_its_cause_and_tried_again(service, faults, fault, reason):
    (faults / fault).touch()
    before = service.metric("process_cpu_seconds_total")
    service.processes("bulk")[0].kill()
    until(lambda: losses(service, "status -9"))
    problem(service.post("/score", json=LARGE), 503, "process_lost")
    until(lambda: len(losses(service, reason)) >= 2)
    assert service.metric("skydew_process_restarts_total", role="bulk") >= 3
    assert service.metric("process_cpu_seconds_total") >= before
    assert service.post("/score", json=[7]).status_code == 200
    (faults / fault).unlink()
    until(lambda: service.post("/score", json=LARGE).status_code == 200)


def test_a_front_that_cannot_load_says_why_and_comes_back(service, faults):
    (faults / "load").touch()
    service.processes("front")[0].kill()
    assert until(lambda: losses(service, "the device is gone"))[0]["role"] == "front"
    (faults / "load").unlink()
    assert service.metric("skydew_process_restarts_total", role="front") >= 2


def test_start_up_fails_with_the_cause_if_no_front_can_start(models, faults, variables):
    (faults / "start-front").touch()
    options = {"env": os.environ | variables, "succeeds": False, "timeout": 120}
    assert (
        "status 3" in skydew("serve", "--port=0", "--workers=1", "--models", models, **options).stderr.splitlines()[-1]
    )


def test_a_bundle_is_blamed_only_if_it_keeps_ending_its_process(service, models, faults):
    (faults / "slow-load").touch()
    put_scorer(models, "good")
    loading = until(lambda: list(faults.glob("loading-*")))[0]
    os.kill(int(loading.name.partition("-")[2]), signal.SIGKILL)
    (faults / "slow-load").unlink()
    until(lambda: service.logged("model loaded")[-1]["version"] == "good")
    until(lambda: service.post("/score", json=[7]).json()["version"] == "good")
    assert not service.logged("bundle refused")

    put_scorer(models, "crashes")
    assert "ended while loading" in until(lambda: service.logged("bundle refused"), 120)[0]["reason"]
    assert service.post("/score", json=[7]).json()["version"] == "good"


def test_start_up_replaces_a_stopped_front_and_ends_on_sigterm(models, faults, variables):
    (faults / "slow-load").touch()
    # As the first process of a container, it gets only the signals that it has asked for.
    as_init = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--kill-child"]
    if not shutil.which("unshare") or subprocess.run([*as_init, "true"], capture_output=True, check=False).returncode:
        as_init = []
    command = [*as_init, *SKYDEW, "serve", "--port=0", "--workers=1", f"--models={models}"]
    with psutil.Popen(command, env=os.environ | variables, stderr=subprocess.DEVNULL) as process:
        try:
            until(lambda: list(faults.glob("loading-*")))
            supervisor = process.children()[0] if as_init else process
            (front,) = (child for child in supervisor.children() if child.cmdline()[-1] == "front")
            front.suspend()
            until(lambda: len(list(faults.glob("loading-*"))) == 2)
            assert has_ended(front)
            children = supervisor.children()
            supervisor.terminate()
            assert process.wait(60) == 0
            assert all(map(has_ended, children))
        finally:
            if process.poll() is None:
                process.kill()


def test_nothing_in_the_folder_stands_in_the_way_of_a_rollback(service, models):
    def version():
        return service.post("/rank", json=sample_search(3)).json()["model"]["version"]

    def refused(name):
        return [line for line in service.logged("bundle refused") if line["model"] == name]

    old = version()
    assert 'skydew_model_reloads_total{result="refused",task="unknown"} 0.0' in service.get("/metrics").text
    add_trial(models, "ranker")
    route(models, "rank.shares = { next-ranker = 1 }")
    until(lambda: version() == "new")

    # Even root cannot follow these.
    for name, target in {"long": "x" * 300, "loop": "loop", "dangling": "nowhere"}.items():
        (models / name).symlink_to(target)
        assert "cannot be read" in until(lambda: refused(name))[0]["reason"]  # noqa: B023
    (models / os.fsdecode(b"\xff")).symlink_to("ranker")
    until(lambda: service.metric("skydew_model_reloads_total", task="unknown", result="refused") == 4)
    route(models, "a = " + "[" * 1000)
    until(lambda: service.logged("routing refused"))
    (models / ".link").symlink_to("nowhere")
    (models / ".link").replace(models / "routing.toml")
    until(lambda: len(service.logged("routing refused")) == 2)
    assert version() == "new"

    (models / "routing.toml").unlink()
    until(lambda: version() == old)
    assert len(refused("long")) == 1


@pytest.mark.parametrize("leaves_mount_point", [False, True])
def test_a_folder_that_is_away_for_a_while_changes_nothing(service, models, leaves_mount_point):
    add_trial(models, "ranker")
    route(models, "rank.shares = { next-ranker = 1 }")
    until(lambda: service.get("/models").json().get("next-ranker", {}).get("share"))
    away = models.rename(models.with_name("away"))
    if leaves_mount_point:
        models.mkdir()
        (models / "lost+found").symlink_to("lost+found")
    until(lambda: service.logged("the models folder is gone, unreadable or empty; all that is loaded is kept"))
    assert service.post("/rank", json=sample_search(3)).json()["model"]["version"] == "new"
    (models / "lost+found").unlink(missing_ok=True)
    away.replace(models)
    put_scorer(models, "second")
    until(lambda: service.post("/score", json=[7]).json()["version"] == "second")
    assert (len(service.logged("routing loaded")), service.logged("model unloaded")) == (1, [])


@pytest.mark.parametrize("name", ["SKYDEW_API_KEY", "SKYDEW_JOURNAL_SECRET"])
def test_a_secret_of_white_space_stops_start_up(name):
    assert name in skydew("serve", "--port=0", env=os.environ | {name: " \n"}, succeeds=False, timeout=60).stderr
