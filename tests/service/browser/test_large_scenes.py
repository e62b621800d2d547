"""Scenes that `/detect` refuses as too large. A low limit makes a small scene one of them."""

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.browsing import HALF_METRE_GRID, agreed_objects, choose, expect_error, open_image, press
from tests.pictures import decoded, raster
from tests.serving import Service, until


@pytest.fixture(scope="module")
def taking_jobs(tmp_path_factory):
    with Service(jobs=tmp_path_factory.mktemp("jobs"), max_detect_bytes=100_000, workers=1) as service:
        yield service


@pytest.fixture(scope="module")
def scene(tile):
    return raster(np.tile(decoded(tile), (1, 2, 1)), **HALF_METRE_GRID)


def expect_no_jobs(service):
    until(lambda: not service.get("/jobs").json()["jobs"])


@pytest.mark.parametrize("page", ["desktop"], indirect=True)
def test_a_large_scene_goes_as_a_job(page, taking_jobs, scene, tmp_path):
    """At one width only, since it takes four jobs."""
    (tmp_path / "it's [1].tif").write_bytes(scene)
    page.goto(taking_jobs.url)
    page.get_by_label("Size").select_option("light")
    open_image(page, "it's [1].tif", scene)
    expect(page.locator("#scales")).to_contain_text("as a job")
    expect(page.locator("#overview[href]")).to_be_visible()
    expect_no_jobs(taking_jobs)
    assert "storage_tank" in agreed_objects(page, tmp_path)
    # Only the command's job is kept.
    until(lambda: len(taking_jobs.get("/jobs").json()["jobs"]) == 1)
    (kept,) = taking_jobs.get("/jobs").json()["jobs"]
    taking_jobs.delete(f"/jobs/{kept['jobID']}")


def test_a_job_shows_its_progress_outlasts_an_outage_and_is_cancelled(page, taking_jobs, scene):
    def running(route):
        if route.request.method == "GET":
            route.fulfill(json={"status": "running", "progress": 40})
        else:
            route.continue_()

    page.goto(taking_jobs.url)
    page.route("**/jobs/*", running)
    page.route("**/jobs/*", lambda route: route.abort(), times=1)
    choose(page, "scene.tif", scene)
    expect(page.locator("#detect .stage")).to_have_text("Searching the scene… 40%")
    assert len(taking_jobs.get("/jobs").json()["jobs"]) == 1
    with page.expect_response(lambda response: response.request.method == "DELETE"):
        press(page, "Cancel")
    expect_no_jobs(taking_jobs)


def test_a_service_without_jobs_says_how_to_get_them(page, tile):
    page.goto("/")
    page.get_by_label("Scale", exact=True).fill("50")
    page.keyboard.press("Tab")
    choose(page, "tile.jpg", tile)
    expect_error(page, "A service that is started with SKYDEW_JOBS takes large scenes too.")
