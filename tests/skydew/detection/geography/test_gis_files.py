"""Imagery and layers as GIS tools write them."""

import gzip
import json
import shutil
import zipfile

import geopandas
import numpy as np
import pyogrio
import pytest
import rasterio.shutil
import shapely
from rasterio.control import GroundControlPoint
from rasterio.transform import Affine

from skydew.detection.geography.georeference import WGS84
from skydew.detection.geography.vectors import Layer
from skydew.detection.imagery.reading import find_images, open_image
from skydew.errors import SkydewError
from tests.in_process import skydew
from tests.pictures import decoded, on_ground, pixels_of, raster

NAMES = ["Dépôt", "Tennisplätze"]
YARDS = geopandas.GeoDataFrame(
    {"name": NAMES, "größe": [2**60 + 1, 2]}, geometry=[shapely.box(0, 0, 9, 9), shapely.box(20, 0, 29, 9)], crs=32631
)


def assert_yards(layer):
    assert (layer.attributes["name"].tolist(), layer.crs.to_epsg()) == (NAMES, 32631)
    assert shapely.equals(layer.shapes, YARDS.geometry.to_numpy()).all()


@pytest.mark.parametrize("encoding", ["UTF-8", "ISO-8859-1"])
def test_a_shapefile_that_names_no_encoding(tmp_path, encoding):
    YARDS.to_file(tmp_path / "yards.shp", encoding=encoding)
    (tmp_path / "yards.cpg").unlink()
    assert_yards(layer := Layer.read_to_rewrite(tmp_path / "yards.shp"))
    assert list(layer.attributes) == ["name", "größe"]


@pytest.mark.parametrize("inside", ["", "export/yards/"])
def test_a_zipped_shapefile(tmp_path, inside):
    YARDS.to_file(tmp_path / "yards.shp")
    with zipfile.ZipFile(tmp_path / "all.zip", "w") as archive:
        for part in tmp_path.glob("yards.*"):
            archive.write(part, inside + part.name)
            archive.writestr(f"__MACOSX/{inside}._{part.name}", "")
    assert_yards(Layer.read_to_rewrite(tmp_path / "all.zip"))


def test_geoparquet(tmp_path):
    YARDS.to_parquet(path := tmp_path / "yards.parquet", write_covering_bbox=True)
    assert_yards(layer := Layer.read_to_rewrite(path))
    assert {name: values.tolist() for name, values in layer.attributes.items()} == {
        "name": NAMES,
        "größe": [2**60 + 1, 2],
    }
    YARDS.to_parquet(path, geometry_encoding="geoarrow")
    with pytest.raises(SkydewError, match="WKB"):
        Layer.read(path)


def test_a_collection_gives_its_polygons(tmp_path):
    inner = shapely.GeometryCollection([shapely.box(5, 0, 6, 1), shapely.LineString([(0, 0), (9, 9)])])
    (path := tmp_path / "a.geojson").write_text(
        shapely.to_geojson(shapely.GeometryCollection([shapely.box(0, 0, 1, 1), inner]))
    )
    assert shapely.area(Layer.read(path).shapes).tolist() == [2]


def test_a_local_grid_keeps_its_own_coordinates(tmp_path, tile):
    site = 'LOCAL_CS["Site",UNIT["foot",0.3048],AXIS["Easting",EAST],AXIS["Northing",NORTH]]'
    step = 0.5 / 0.3048
    (path := tmp_path / "site.tif").write_bytes(
        raster(decoded(tile), crs=site, transform=Affine(step, 0, 0, 0, -step, 0))
    )
    assert "--output-crs native" in skydew("detect", path, "-o", tmp_path / "a.gpkg", succeeds=False).stderr
    skydew("detect", path, "--output-crs=native", "--oriented", "--classes=tennis_court", "-o", tmp_path / "b.gpkg")
    courts = pyogrio.read_dataframe(tmp_path / "b.gpkg")
    assert sorted(courts.centroid.x / step) == pytest.approx([338, 388, 438], abs=3)
    assert courts.length_m.tolist() == pytest.approx([36] * 3, rel=0.15)


def wavy(x, y):
    """Ground that no cubic follows, as relief displaces a radar's swath."""
    return 4 + x / 2e3 + 0.01 * np.sin(y / 40), 78 - y / 1e4 + 0.003 * np.sin(x / 30)


@pytest.mark.parametrize("step", [26, 10])
def test_control_points_are_met(step):
    """The finer grid has more points than a spline is given."""
    pixels = np.array(list(np.ndindex(500 // step + 1, 500 // step + 1))) * step
    points = [GroundControlPoint(y, x, *wavy(x, y)) for x, y in [*pixels.tolist(), (0, 0)]]
    with open_image(raster(np.ones((500, 500, 1), np.uint8), crs="EPSG:4326", gcps=points)) as image:
        placement = image.source.placement()
    asked = np.random.default_rng(0).uniform(30, 470, (50, 2))
    places = np.column_stack(wavy(*asked.T))
    assert np.abs(placement.to_wgs84(asked) - places).max() < 2e-4
    assert np.abs(placement.to_pixels(places, WGS84) - asked).max() < 2


def test_imagery_that_a_folder_cannot_give_is_named_but_vector_layers_are_not(tmp_path, caplog):
    (tmp_path / "a.tif").write_bytes(on_ground(np.ones((64, 64, 3), np.uint8)))
    YARDS.to_file(tmp_path / "found.gpkg")
    rasterio.shutil.copy(tmp_path / "a.tif", tmp_path / "photo.gpkg", driver="GPKG")
    shutil.copy(tmp_path / "photo.gpkg", tmp_path / "south.MBTiles")
    assert find_images(tmp_path) == [tmp_path / "a.tif"]
    assert [record.args[0].name for record in caplog.records if "skipped" in record.msg] == [
        "photo.gpkg",
        "south.MBTiles",
    ]


BGR = [{"name": f"b{index}", "eo:common_name": name} for index, name in enumerate(["blue", "green", "red"])]


@pytest.mark.parametrize(
    ("name", "own"),
    [("item.json", {}), ("item.json", {"bands": [{"name": each["name"]} for each in BGR]}), ("item.json.gz", {})],
)
def test_a_stac_items_bands_may_be_in_its_properties(tmp_path, name, own):
    (tmp_path / "a.tif").write_bytes(raster(np.full((9, 9, 3), (1, 2, 3), np.uint8)))
    item = json.dumps({"type": "Feature", "properties": {"bands": BGR}, "assets": {"data": {"href": "a.tif"} | own}})
    (tmp_path / name).write_bytes(gzip.compress(item.encode()) if name.endswith(".gz") else item.encode())
    assert pixels_of(tmp_path / name).pixels[0, 0].tolist() == [3, 2, 1]


def test_a_stac_searchs_reply_is_called_that(tmp_path):
    (tmp_path / "search.json").write_text(json.dumps({"type": "FeatureCollection", "features": []}))
    with pytest.raises(SkydewError, match="list of items"):
        open_image(tmp_path / "search.json")


RING = [[0, 0], [1, 0], [1, 1], [0, 0]]
TRIANGLE = {"type": "Polygon", "coordinates": [RING]}


@pytest.mark.parametrize(
    "unreadable",
    [
        TRIANGLE | {"type": "Polygon "},
        TRIANGLE | {"type": "MultiPolygon"},
        TRIANGLE | {"coordinates": [[[str(x), str(y)] for x, y in RING]]},
        {"type": "GeometryCollection", "geometries": [TRIANGLE, TRIANGLE | {"coordinates": RING}]},
    ],
)
def test_a_geojson_shape_that_gdal_would_drop_is_refused(tmp_path, unreadable):
    features = [{"type": "Feature", "properties": {}, "geometry": shape} for shape in (TRIANGLE, unreadable)]
    (path := tmp_path / "plots.geojson").write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    with pytest.raises(SkydewError, match="feature 1: 4 of its points are in no shape"):
        Layer.read(path)


@pytest.mark.parametrize(
    ("suffix", "encoding", "value"),
    [
        ("geojson", "utf-8", float("nan")),
        ("geojson", "utf-8-sig", None),
        ("geojson", "utf-8", "NaN"),
        ("geojsonl", "utf-8", float("nan")),
    ],
)
def test_a_feature_that_starts_with_nan_is_refused_by_its_number(tmp_path, suffix, encoding, value):
    broken = TRIANGLE | {"coordinates": [[[value, 0], *RING[1:-1], [value, 0]]]}
    properties = {"area": float("nan")}
    features = [{"type": "Feature", "properties": properties, "geometry": each} for each in (TRIANGLE, None, broken)]
    documents = features if suffix == "geojsonl" else [{"type": "FeatureCollection", "features": features}]
    (path := tmp_path / f"plots.{suffix}").write_text("\n".join(map(json.dumps, documents)), encoding)
    with pytest.raises(SkydewError, match=r"feature 2.*finite number"):
        Layer.read(path)


def written_as(folder, name, shapes):
    """Polygons as a collection, a sequence or a lone feature, as the name says, and zipped if it ends so."""
    features = [{"type": "Feature", "properties": {}, "geometry": each} for each in shapes]
    text = json.dumps({"type": "FeatureCollection", "features": features})
    if "lines" in name:
        text = ("\ufeff" if "marked" in name else "") + "\r\n".join(map(json.dumps, features))
    elif "records" in name:
        text = "".join(f"\x1e{json.dumps(each, indent=1)}\n" for each in features)
    elif "lone" in name:
        text = json.dumps(features[-1])
    path = folder / name.replace("/", "-")
    if name.endswith(".zip"):
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr(name.removesuffix(".zip"), text)
    else:
        path.write_text(text, "utf-8")
    return path


@pytest.mark.parametrize(
    "name",
    [
        *("all.json.zip", "export/all.geojson.zip", "export/lines.geojsonl.zip", "all.txt", "lone.geojson"),
        *("lines.geojsonl", "lines.geojson", "marked-lines.ndjson", "records.geojsons"),
    ],
)
def test_geojson_in_any_wrapping_is_read_whole_or_refused(tmp_path, name):
    def holed(value):
        return {
            "type": "Polygon",
            "coordinates": [[[0, 0], [9, 0], [9, 8], [0, 0]], [[5, 1], [value, 1], [7, 3], [5, 1]]],
        }

    areas = shapely.area(Layer.read(written_as(tmp_path, name, [TRIANGLE, holed(7)])).shapes).tolist()
    assert areas == ([34] if "lone" in name else [0.5, 34])
    for value in (None, "NaN", float("nan")):
        with pytest.raises(SkydewError, match=r"feature \d.*finite number"):
            Layer.read(written_as(tmp_path, name, [TRIANGLE, holed(value)]))


def test_a_line_that_is_cut_short_is_refused(tmp_path):
    path = written_as(tmp_path, "lines.geojsonl", [TRIANGLE] * 3)
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(SkydewError, match="line 3 is broken or cut short"):
        Layer.read(path)


@pytest.mark.parametrize("name", ["esri.json", "topo.json", "table.csv"])
def test_a_null_coordinate_is_refused_in_other_text_formats(tmp_path, name):
    def read(value):
        rings = [RING[::-1], [[5, 0], [6, value], [6, 0], [5, 0]]]
        esri = {"geometryType": "esriGeometryPolygon", "spatialReference": {"wkid": 4326}, "fields": []}
        esri["features"] = [{"attributes": {}, "geometry": {"rings": [ring]}} for ring in rings]
        polygons = {"type": "GeometryCollection", "geometries": [{"type": "Polygon", "arcs": [[n]]} for n in (0, 1)]}
        crs = {"type": "name", "properties": {"name": "EPSG:4326"}}
        topology = {"type": "Topology", "crs": crs, "objects": {"plots": polygons}, "arcs": rings}
        outlines = (",".join(f"{x} {y}" for x, y in ring) for ring in rings)
        table = "WKT,n\n" + "".join(f'"POLYGON (({outline}))",1\n' for outline in outlines)
        texts = {"esri.json": json.dumps(esri), "topo.json": json.dumps(topology), "table.csv": table}
        (tmp_path / name).write_text(texts[name])
        (tmp_path / "table.prj").write_text(WGS84.to_wkt())
        return shapely.area(Layer.read(tmp_path / name).shapes).tolist()

    assert read(1) == [0.5, 0.5]
    with pytest.raises(SkydewError, match="coordinate"):
        read(None)
