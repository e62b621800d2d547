"""A remote file that changes between two runs of a job, or during one."""

import json
from pathlib import Path

import numpy as np
import pytest

from skydew.detection.imagery.access import UNRESTRICTED
from skydew.detection.imagery.fingerprint import fingerprint
from skydew.detection.imagery.reading import open_image
from skydew.detection.jobs.job import DetectionJob
from skydew.service.jobs.confinement import Confinement
from tests.file_server import FileServer
from tests.pictures import decoded, on_ground

pytestmark = pytest.mark.slow


def vrt(source, width, height):
    band = """<VRTRasterBand dataType="Byte" band="{0}"><SimpleSource><SourceFilename relativeToVRT="{2}">{1}
    </SourceFilename><SourceBand>{0}</SourceBand></SimpleSource></VRTRasterBand>""".replace("\n    ", "")
    bands = "".join(band.format(number, source, int(not source.startswith("/"))) for number in (1, 2, 3))
    return f'<VRTDataset rasterXSize="{width}" rasterYSize="{height}">{bands}</VRTDataset>'


@pytest.fixture
def server(tmp_path, monkeypatch):
    """It also stands in for S3, with the bucket `bucket`."""
    (tmp_path / "bucket").mkdir()
    monkeypatch.chdir(tmp_path)
    with FileServer(tmp_path) as running:
        monkeypatch.setenv("AWS_S3_ENDPOINT", running.url.removeprefix("http://"))
        monkeypatch.setenv("AWS_HTTPS", "NO")
        monkeypatch.setenv("AWS_VIRTUAL_HOSTING", "FALSE")
        monkeypatch.setenv("AWS_NO_SIGN_REQUEST", "YES")
        yield running


def write_wrappers(server, name, *size):
    url = f"{server.url}/bucket/{name}"
    Path("item.json").write_text(json.dumps({"type": "Feature", "assets": {"visual": {"href": url}}}))
    Path("web.vrt").write_text(vrt(f"/vsicurl/{url}", *size))
    Path("nested.vrt").write_text(vrt("web.vrt", *size))
    Path("store.vrt").write_text(vrt(f"/vsis3/bucket/{name}", *size))
    Path("relative.vrt").write_text(vrt(f"bucket/{name}", *size))


@pytest.mark.parametrize(
    ("named", "name", "is_confined"),
    [
        *((named, "tagged.tif", False) for named in ("item.json", "URL/item.json", "nested.vrt", "URL/relative.vrt")),
        *((named, "tagged.tif", True) for named in ("nested.vrt", "URL/relative.vrt")),
        ("store.vrt", "tagged.tif", False),
        *((named, "compressed.tif", False) for named in ("web.vrt", "store.vrt")),
    ],
)
def test_an_edit_of_a_corner_changes_the_fingerprint_of_all_that_leads_to_it(server, named, name, is_confined):
    pixels = np.zeros((1000, 1100, 3), np.uint8)
    write_wrappers(server, name, 1100, 1000)

    def taken():
        compression = {"compress": "deflate"} if name == "compressed.tif" else {}
        Path("bucket", name).write_bytes(on_ground(pixels, tiled=True, **compression))
        access = Confinement([".", server.url]) if is_confined else UNRESTRICTED
        try:
            with open_image(named.replace("URL", server.url), access=access) as image:
                return fingerprint(image, access)
        finally:
            if is_confined:
                access.close()

    before = taken()
    assert taken() == before
    pixels[:20, :20] = np.arange(400).reshape(20, 20, 1) % 251
    assert taken() != before


def found():
    return sum(len(each["detections"]) for each in json.loads(Path("found.json").read_text())["results"])


@pytest.mark.parametrize("named", ["web.vrt", "item.json"])
def test_a_resumed_job_searches_again_what_changed_behind_a_local_file(detect, server, detector, tile, named):
    def run():
        return detect(named, "absent.tif", "-o", "found.json", succeeds=False).said

    write_wrappers(server, "a.tif", 512, 512)
    Path("bucket/a.tif").write_bytes(on_ground(np.full((512, 512, 3), 90, np.uint8)))
    run()
    assert ("1 of 2 images are done" in run(), found()) == (True, 0)
    Path("bucket/a.tif").write_bytes(on_ground(decoded(tile)))
    run()
    assert found() == len(detector.detect("bucket/a.tif", scale=1).detections) > 0


@pytest.mark.parametrize(("named", "options"), [("URL/bucket/a.tif", []), ("web.vrt", []), ("item.json", ["--mosaic"])])
def test_a_remote_file_that_changes_during_a_job_is_left_out(detect, server, monkeypatch, named, options):
    search_tiles = DetectionJob._search_tiles

    def search_and_replace(job, pool):
        search_tiles(job, pool)
        Path("bucket/a.tif").write_bytes(on_ground(np.full((400, 1400, 3), 120, np.uint8)))

    write_wrappers(server, "a.tif", 1400, 400)
    Path("bucket/a.tif").write_bytes(on_ground(np.full((400, 1400, 3), 90, np.uint8)))
    monkeypatch.setattr(DetectionJob, "_search_tiles", search_and_replace)
    command = named.replace("URL", server.url), *options, "-o", "found.json"
    assert "changed while it was being searched" in detect(*command, succeeds=False).said
    assert not Path("found.json").exists()
    detect(*command)
