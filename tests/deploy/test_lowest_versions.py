"""The base install, with each dependency at the lowest version that pyproject.toml allows."""

import json
import os
import sys
import tomllib

import pytest
from packaging.requirements import Requirement
from rasterio.transform import from_origin

from tests.pictures import decoded, raster
from tests.serving import ROOT, UV, Service, run


def test_every_dependency_has_a_lowest_version():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [line for name, lines in project["optional-dependencies"].items() if name != "dev" for line in lines]
    assert [line for line in project["dependencies"] + extras if ">=" not in str(Requirement(line).specifier)] == []


@pytest.mark.install
def test_the_lowest_versions_serve_and_run_the_commands(tmp_path, tile, detector):
    run("git", "clone", ROOT, tmp_path / "clone")
    run(*UV, "venv", "--python", sys.executable, tmp_path / "venv")
    install = *UV, "pip", "install", "--python", tmp_path / "venv"
    run(*install, "--resolution=lowest-direct", "--only-binary=:all:", "-r", tmp_path / "clone/pyproject.toml")
    run(*install, "--no-deps", tmp_path / "clone")
    program, search = tmp_path / "venv/bin/skydew", ROOT / "examples/fuzzy-search.json"
    grid = {"crs": "EPSG:32631", "transform": from_origin(500_000, 5_800_000, 0.5, 0.5)}
    (scene := tmp_path / "scene.tif").write_bytes(raster(decoded(tile), **grid))
    labels, installed_only = sorted(each.label for each in detector.detect(scene).detections), {"PYTHONPATH": ""}

    with Service([program, "serve"], tmp_path, installed_only) as service:
        found = service.post("/detect?oriented=true&scale=1,2.5", content=tile).json()["results"][0]["detections"]
        assert {each["label"] for each in found} >= set(labels)
        features = service.post("/detect?format=geojson", files={"f": scene.read_bytes()}).json()["features"]
        assert sorted(each["properties"]["label"] for each in features) == labels
        ranking = service.post("/rank", content=search.read_bytes()).json()["ranking"]
        tensor = {"name": "request", "datatype": "BYTES", "shape": [1], "data": [search.read_text()]}
        ids = service.post("/v2/models/ranker/infer", json={"inputs": [tensor]}).json()["outputs"][0]["data"]
        assert ids == [each["id"] for each in ranking]
        assert service.metric("skydew_requests_total", status="200") == 4
        pages = "/ /docs /openapi.json /models /slo /readyz /v2 /v2/models/detector /static/places.json".split()  # noqa: SIM905
        assert {path: service.get(path).status_code for path in pages} == dict.fromkeys(pages, 200)

    def command(*arguments):
        return run(program, *arguments, cwd=tmp_path, env=os.environ | installed_only).stdout

    assert "--device" in command("serve", "--help")
    assert json.loads(command("rank", search))["ranking"] == ranking
    # Layers take the newest functions that are used of shapely and pyogrio.
    command("detect", scene, "--oriented", "-o", "objects.gpkg")
    command("detect", scene, "--aoi", "objects.gpkg", "--count-by", "objects.gpkg", "-o", "counts.geojson")
    zones = json.loads((tmp_path / "counts.geojson").read_text())["features"]
    assert len(zones) == len(detector.detect(scene, oriented=True).detections)
    assert any(zone["properties"]["airplane"] for zone in zones)
