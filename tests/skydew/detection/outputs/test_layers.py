"""Measures on the ground, and the files that a GIS reads."""

import csv
import json
import math
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pyarrow.parquet
import pyogrio
import pytest
import rasterio.shutil
import shapely
from rasterio.crs import CRS
from rasterio.transform import Affine
from rasterio.warp import transform, transform_geom

from skydew.detection.geography.georeference import WGS84, Placement
from skydew.detection.objects import geometry
from skydew.detection.objects.boxes import Boxes
from skydew.detection.outputs.footprints import footprints
from skydew.detection.results import detections
from tests.in_process import skydew
from tests.pictures import decoded, raster
from tests.serving import run, tool

UTM = {"crs": "EPSG:32631", "transform": Affine(0.5, 0, 630_000, 0, -0.5, 5_800_000)}
GRIDS = {
    "UTM, far from its meridian": ("EPSG:32631", Affine(0.5, 0, 720_000, 0, -0.5, 7_000_000)),
    "Web Mercator at 60°": ("EPSG:3857", Affine(0.6, 0, 1e6, 0, -0.6, 8_399_738)),
    "degrees": ("EPSG:4326", Affine(1e-5, 0, 25, 0, -1e-5, 60)),
    "degrees, across 180": ("EPSG:4326", Affine(1e-5, 0, 179.995, 0, -1e-5, -17)),
    "feet": ("EPSG:2263", Affine(1, 0, 990_000, 0, -1, 200_000)),
    "rotated": ("EPSG:32631", Affine(0.4, 0.3, 630_000, 0.3, -0.4, 5_800_000)),
    "polar": ("EPSG:3031", Affine(1, 0, 1e6, 0, -1, -5e5)),
}


@pytest.mark.parametrize("heading", [0, 30, 90, 147.5])
@pytest.mark.parametrize("case", GRIDS)
def test_length_and_heading_on_the_ground(case, heading):
    """The ship is laid out in an azimuthal equidistant projection, which is true in distance and direction."""
    crs, grid = GRIDS[case]
    [longitude], [latitude] = transform(crs, "EPSG:4326", *([each] for each in grid @ (500, 500)))
    local = f"+proj=aeqd +lon_0={longitude} +lat_0={latitude} +datum=WGS84"
    ship = shapely.affinity.rotate(shapely.box(-10, -60, 10, 60), -heading)
    x, y = map(np.array, transform(local, crs, *shapely.get_coordinates(ship)[:4].T))
    a, b, c, _ = pixels = np.column_stack(~grid @ (x % 360 if "180" in case else x, y))
    # What a perfect network gives: the rectangle with the same second moments as the shape in the image.
    spread = (np.outer(b - a, b - a) + np.outer(c - b, c - b)) / 12
    seen = geometry.from_gaussians(np.array([[*pixels.mean(axis=0), spread[0, 0], spread[1, 1], spread[0, 1]]]))
    found = detections(Boxes(np.zeros((1, 4)), np.ones(1), np.zeros(1, int), seen), ["ship"])
    rings, measures = footprints(found, Placement(grid, CRS.from_string(crs)), WGS84)
    assert (measures["length_m"][0], measures["width_m"][0]) == pytest.approx((120, 20), rel=1e-3)
    assert 0 <= measures["heading"][0] < 180
    assert abs((measures["heading"][0] - heading + 90) % 180 - 90) < 0.05
    drawn = shapely.Polygon(np.column_stack(transform("EPSG:4326", local, *rings[0].T)))
    assert drawn.exterior.is_ccw
    assert drawn.hausdorff_distance(ship) < 0.05


def test_a_square_has_no_heading():
    found = detections(Boxes(np.zeros((1, 4)), np.ones(1), np.zeros(1, int), np.array([[9, 9, 21, 20, 1.0]])), ["tank"])
    assert math.isnan(
        footprints(found, Placement(UTM["transform"], CRS.from_epsg(32631)), WGS84).measures["heading"][0]
    )


@pytest.fixture
def scene(tmp_path, tile):
    (path := tmp_path / "=scene.tif").write_bytes(raster(np.tile(decoded(tile), (1, 3, 1)), **UTM))
    return path


def by_gdal(path):
    command = tool("ogr2ogr"), "-f", "GeoJSON", "-t_srs", "EPSG:4326", "/vsistdout/", path
    more = ("-s_srs", "EPSG:32631", "-oo", "AUTODETECT_TYPE=YES") if path.suffix == ".csv" else ()
    return json.loads(run(*command, *more).stdout)["features"]


def by_arrow(path):
    table = pyarrow.parquet.read_table(path)
    crs = CRS.from_user_input(json.dumps(json.loads(table.schema.metadata[b"geo"])["columns"]["geometry"]["crs"]))
    return [
        {"geometry": transform_geom(crs, WGS84, shapely.from_wkb(row["geometry"])), "properties": row}
        for row in table.to_pylist()
    ]


@pytest.mark.parametrize(
    ("suffix", "crs"), [("gpkg", "native"), ("FGB", "EPSG:28992"), ("parquet", "native"), ("csv", "native")]
)
def test_each_layer_is_read_back_with_the_geojsons_objects(scene, service, suffix, crs):
    skydew(
        "detect", scene.name, "--oriented", "--scale=1", "--output-crs", crs, "-o", f"found.{suffix}", cwd=scene.parent
    )
    read = (by_arrow if suffix == "parquet" else by_gdal)(scene.with_name(f"found.{suffix}"))
    served = service.post("/detect?scale=1&oriented=true&format=geojson", content=scene.read_bytes()).json()["features"]
    assert len(read) == len(served) > 10
    shapes = [[shapely.geometry.shape(each["geometry"]) for each in features] for features in (read, served)]
    for feature, shape in zip(served, shapes[1], strict=True):
        nearest = shapely.hausdorff_distance(shapes[0], shape).argmin()
        assert shapes[0][nearest].hausdorff_distance(shape) < 1e-5
        for name in ("label", "score", "length_m", "width_m", "heading"):
            assert read[nearest]["properties"].get(name) == feature["properties"][name]
    assert read[0]["properties"]["image"] == "'" * (suffix == "csv") + scene.name
    assert {path.name for path in scene.parent.iterdir()} == {scene.name, f"found.{suffix}"}


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["gpkg", "fgb"])
def test_a_layer_of_nothing(scene, suffix):
    skydew("detect", scene, "--score-threshold=1", "--scale=1", "-o", scene.with_suffix(f".{suffix}"))
    assert by_gdal(scene.with_suffix(f".{suffix}")) == []


def write_districts(path, spans):
    """Strips of the scene, in degrees."""
    boxes = [shapely.box(*UTM["transform"] @ (left, 600), *UTM["transform"] @ (right, -99)) for left, right in spans]
    features = [
        {"type": "Feature", "geometry": transform_geom(UTM["crs"], WGS84, box), "properties": {"name": f"D{index}"}}
        for index, box in enumerate(boxes)
    ]
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.mark.slow
def test_an_area_and_counts(scene, detector):
    def detect(*arguments, **options):
        return skydew("detect", scene, "--classes", ",".join(classes), *arguments, **options)

    classes, spans = ["airplane", "ship", "storage_tank"], [(-50, 700), (700, 1300), (9000, 9100)]
    whole = detector.detect(scene, classes=classes).to_dict()["detections"]
    inside = [[each for each in whole if left < (each["box"][0] + each["box"][2]) / 2 < right] for left, right in spans]
    districts = write_districts(scene.with_name("districts.geojson"), spans)
    area = write_districts(scene.with_name("area.geojson"), spans[1:])
    assert json.loads(detect("--aoi", area).stdout)["results"][0]["detections"] == inside[1] != []
    for suffix in (".csv", ".gpkg"):
        detect("--count-by", districts, "-o", scene.with_suffix(suffix))
    rows = list(csv.DictReader(scene.with_suffix(".csv").read_text().splitlines()))
    printed = json.loads(detect("--count-by", districts).stdout)["features"]
    covered = [700 / 750 * 512 / 699, 512 / 699, 0]
    for index, (row, *features) in enumerate(zip(rows, printed, by_gdal(scene.with_suffix(".gpkg")), strict=True)):
        counts = {name: sum(each["label"] == name for each in inside[index]) for name in classes}
        expected = counts if covered[index] else dict.fromkeys(classes)
        own = {"name": f"D{index}", "covered": pytest.approx(covered[index], abs=1e-3)}
        assert [each["properties"] for each in features] == [own | expected] * 2
        assert {name: int(row[name]) if row[name] else None for name in expected} == expected
    assert "none of the images" in detect("--aoi", write_districts(area, spans[2:]), succeeds=False).stderr


@pytest.mark.parametrize(("dtype", "dark", "covered"), [("uint8", 0, 0), ("uint16", 0, 0), ("uint16", 1, 1)])
def test_a_margin_of_zeros_is_not_covered_though_the_file_does_not_declare_it(detect, tmp_path, dtype, dark, covered):
    pixels = np.full((501, 1200, 3), 120, dtype)
    pixels[:, 600:] = dark
    pixels[100:120, 100:120] = 0  # A shadow.
    (tmp_path / "sheet.tif").write_bytes(raster(pixels, **UTM))
    districts = write_districts(tmp_path / "districts.geojson", [(0, 500), (700, 1200)])
    printed = detect("sheet.tif", "--classes=ship", "--value-range=10,255", "--count-by", districts).stdout
    lit, black = (each["properties"] for each in json.loads(printed)["features"])
    assert (lit["ship"], lit["covered"]) == (0, pytest.approx(501 / 699, abs=1e-4))
    assert (black["ship"], black["covered"]) == (0 if covered else None, pytest.approx(covered * 501 / 699, abs=1e-4))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["-o", "found.shp"], "suffix"),
        (["-o", "=scene.tif/found.gpkg"], "cannot be written"),
        (["-o", "found.geojson", "--output-crs=EPSG:32631"], "WGS84"),
        (["-o", "found.png", "--count-by", "missing.gpkg"], "does not exist"),
    ],
)
def test_a_bad_output_is_refused_before_the_work(scene, options, cause):
    printed = skydew("detect", "missing.tif", *options, cwd=scene.parent, succeeds=False).stderr
    assert cause in printed
    assert "missing.tif" not in printed


@pytest.mark.slow
def test_no_layer_of_a_geopackage_is_lost(scene):
    for _ in range(2):
        skydew("detect", scene, "--scale=1", "-o", output := scene.with_name("found #1.gpkg"))
    pyogrio.raw.write(output, None, [np.arange(3)], ["number"], layer="notes")
    rasterio.shutil.copy(scene, scene.with_name("map.gpkg"), driver="GPKG", raster_table="PHOTO")
    for path, layer in ((output, "notes"), (scene.with_name("map.gpkg"), "PHOTO")):
        printed = skydew("detect", "missing.tif", "-o", path, succeeds=False).stderr
        assert f"other layers ({layer})" in printed
        assert "missing.tif" not in printed


@pytest.mark.slow
def test_coco_labels_need_only_the_wanted_classes(scene):
    labels = {"images": [{"id": 7, "file_name": scene.name}], "categories": [{"id": 3, "name": "ship"}]}
    (path := scene.with_name("labels.json")).write_text(json.dumps(labels))
    printed = skydew(
        "detect", scene, "--classes=ship", "--score-threshold=0.01", "--format=coco", "--coco-labels", path
    )
    assert {(each["image_id"], each["category_id"]) for each in json.loads(printed.stdout)} <= {(7, 3)}


def test_a_grid_without_a_system_asks_only_for_crs(detector):
    with pytest.raises(ValueError, match="names no coordinate system, so add crs"):
        detector.detect(raster(np.ones((9, 9, 3), np.uint8), transform=UTM["transform"]), format="geojson")


def test_a_pipe_is_written_to(scene):
    os.mkfifo(pipe := scene.with_name("pipe.json"))
    with ThreadPoolExecutor() as pool:
        read = pool.submit(pipe.read_text)
        skydew("detect", scene, "-o", pipe, "--scale=1")
    assert (pipe.is_fifo(), json.loads(read.result())["results"][0]["width"]) == (True, 1536)
