"""Plain images with no options: through every caller, in folders, and with a stored bundle."""

import json
import shutil
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from skydew import Detector
from skydew.bundle import ImagePreprocessing
from skydew.detection.engine.survey import survey
from skydew.detection.imagery.reading import open_image
from skydew.detection.objects.scanning import Scanner
from skydew.detection.objects.search import SQUARE
from skydew.detection.scales.estimate import Ballot
from skydew.detection.scales.sizes import ClassSize
from skydew.models.detector.evaluation.report import report
from skydew.models.detector.labels.source import LabelSource
from tests.pictures import ON_THE_TILE, decoded, encoded, on_ground, resized, tally, write_squares
from tests.serving import ROOT

pytestmark = pytest.mark.slow

RELEASED = ROOT / "tests/released/detector-2/bundle"
# The synthetic tile's tennis courts are 72 pixels long, and a real one is 24 m.
COURT_METRES = 24 / 72


def codes(result):
    return [each["code"] for each in result["warnings"]]


def student_of_squares(searched, sure=0.8, faint=0.2, shortest=20):
    """It finds white squares: surely up to 60 pixels, and faintly if they are too short. It notes each input's size."""

    def network(pixels):
        searched.append(pixels[..., 0].size)
        stats = cv2.connectedComponentsWithStats((pixels[..., 0] > 200).astype(np.uint8))[2][1:, :4].astype(float)
        scores = np.select([stats[:, 2:3] < shortest, stats[:, 2:3] <= 60], [faint, sure])
        return np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]]), scores

    scanner = Scanner(network, ImagePreprocessing(input_scale=1))
    return SimpleNamespace(scanner=scanner, score_threshold=0.5, has_rectangles=False)


def squares(side, length):
    pixels = np.zeros((side, side), np.uint8)
    for row, column in np.ndindex(3, 4):
        top, left = side * 2 // 3 + 2 * length * row, side // 5 + 2 * length * column
        pixels[top : top + length, left : left + length] = 255
    return pixels


def surveyed(pixels, size, student):
    with open_image(pixels) as image:
        return survey(student, image, Ballot({0: size}, True, 0.5, pixels.size), SQUARE, None)


@pytest.mark.parametrize(("side", "length"), [(6000, 300), (6000, 46), (4000, 12)])
def test_a_few_windows_find_one_group_of_cars_in_a_large_image(side, length):
    searched = []
    cars = ClassSize(0, "vehicle", (20, 60), (20, 60), (3.7, 12), None)
    estimate = surveyed(squares(side, length), cars, student_of_squares(searched))
    assert estimate.resolution == pytest.approx(4.6 / length, rel=0.1)
    assert sum(searched) < side**2 / 10


def test_a_survey_enlarges_only_where_something_shows_faintly():
    cars = ClassSize(0, "vehicle", (6, 60), (20, 60), (3.7, 12), None)
    assert surveyed(squares(300, 12), cars, student_of_squares([])).resolution == pytest.approx(4.6 / 12, rel=0.1)
    searched = []
    assert surveyed(np.zeros((300, 300), np.uint8), cars, student_of_squares(searched)).resolution is None
    assert sum(searched) < 1.5 * 320**2


@pytest.mark.parametrize(
    ("second", "mistaken"),
    [({"sure": 0.3}, [0]), ({"sure": 0.75}, []), ({"sure": 0.55}, []), ({"shortest": 30}, [])],
    ids=["misses them", "agrees", "is less sure of all", "needs them larger"],
)
def test_a_class_is_mistaken_if_the_second_student_misses_its_best_objects(second, mistaken):
    tanks = ClassSize(0, "storage_tank", (9, 66), (20, 60), (10, 80), None)
    cars = ClassSize(1, "vehicle", (6, 60), (20, 60), (3.7, 12), None)
    ballot = Ballot({0: tanks, 1: cars}, True, 0.5, 600**2)
    with open_image(squares(600, 24)) as image:
        estimate = survey(student_of_squares([]), image, ballot, SQUARE, None, second=student_of_squares([], **second))
    assert (estimate.mistaken, list(estimate.clear)) == (mistaken, [] if mistaken else [0])


@pytest.mark.parametrize("shape", [(1, 1), (1, 3000), (33, 7), (700, 600)])
def test_images_of_any_shape_or_without_data_can_be_surveyed(detector, shape):
    for pixels in (np.zeros(shape, np.uint16), np.full(shape, np.nan)):
        found = detector.detect(pixels).to_dict()
        assert (codes(found)[-1], found["detections"]) == ("resolution_unknown", [])


@pytest.fixture(scope="module")
def fine(tile):
    """The synthetic tile, four times as large."""
    return encoded(resized(decoded(tile), 4), "JPEG", quality=92)


def test_every_caller_tells_the_same_resolution_and_finds_the_same(detect, detector, service, fine):
    Path("plain.jpg").write_bytes(fine)
    in_python = detector.detect(fine).to_dict()
    assert (in_python["resolution_from"], codes(in_python)) == ("objects", [])
    assert in_python["resolution"] == pytest.approx(COURT_METRES / 4, rel=0.2)
    assert {name: tally(in_python["detections"])[name] for name in ON_THE_TILE} == ON_THE_TILE
    [by_command] = json.loads(detect("plain.jpg", scale=None).stdout)["results"]
    [served] = service.post("/detect", content=fine).json()["results"]
    assert in_python == served == by_command | {"name": None}


def test_a_scale_of_1_and_a_single_tile_at_the_route_are_not_surveyed(detector, service, tile):
    at_one = detector.detect(tile, scale=1).to_dict()
    assert (at_one["scales"], at_one["resolution"], at_one["resolution_from"], codes(at_one)) == ([1], None, None, [])
    [served] = service.post("/detect?size=standard", content=tile).json()["results"]
    assert codes(served) == ["resolution_unknown"]
    assert served | {"warnings": []} == at_one
    two = service.post("/detect", files=[("file", ("a.jpg", tile)), ("file", ("b.jpg", tile))]).json()["results"]
    assert [each["resolution_from"] for each in two] == ["objects"] * 2


@pytest.mark.parametrize("seed", range(4))
def test_naming_classes_changes_none_of_their_objects(seed, detect, detector, service, tile):
    rng = np.random.default_rng(seed)
    zoom = rng.uniform(1.1, 2)
    pixels = resized(decoded(tile), zoom)
    image = on_ground(pixels, COURT_METRES / zoom) if seed % 2 else encoded(pixels)
    Path("image").write_bytes(image)
    every = detector.detect(image, score_threshold=0.2).to_dict()["detections"]
    callers = (
        lambda named: detector.detect(image, score_threshold=0.2, classes=named).to_dict(),
        lambda named: service.post(f"/detect?score_threshold=0.2&classes={named}", content=image).json()["results"][0],
        lambda named: json.loads(detect("image", "--score-threshold=0.2", "--classes", named, scale=None).stdout)[
            "results"
        ][0],
    )
    for caller, name in zip(callers, rng.permutation(list(ON_THE_TILE)), strict=True):
        named = {str(name), str(rng.choice(detector.classes))}
        own = caller(",".join(named))["detections"]
        assert own
        assert sorted(own, key=str) == sorted((each for each in every if each["label"] in named), key=str)


def test_a_folder_of_one_camera_pools_its_votes_and_a_resumed_job_keeps_them(detect, tile):
    exif = Image.Exif()
    exif.update({271: "Maker", 272: "Model"})
    blank = np.full((512, 512, 3), 110, np.uint8)
    for folder in ("flight", "other"):
        Path(folder).mkdir()
        Path(folder, "blank.jpg").write_bytes(encoded(blank, "JPEG", exif=exif))
    Path("flight/courts.jpg").write_bytes(encoded(decoded(tile), "JPEG", quality=95, exif=exif))
    Path("flight/stranger.jpg").write_bytes(encoded(blank, "JPEG"))
    # A job that has a failed file keeps its record.
    Path("other/broken.jpg").write_bytes(b"")

    def results(succeeds):
        detect("flight", "other", "--classes=airplane", "-o", "found.json", scale=None, succeeds=succeeds)
        return {each["name"]: each for each in json.loads(Path("found.json").read_text())["results"]}

    first = results(succeeds=False)
    assert first["flight/blank.jpg"]["resolution"] == first["flight/courts.jpg"]["resolution"]
    assert first["flight/blank.jpg"]["resolution_from"] == "objects"
    assert codes(first["other/blank.jpg"]) == codes(first["flight/stranger.jpg"]) == ["resolution_unknown"]
    Path("other/broken.jpg").unlink()
    Path("flight/courts.jpg").unlink()
    assert results(succeeds=True)["flight/blank.jpg"] == first["flight/blank.jpg"]


@pytest.mark.parametrize("zoom", [0.5, 1, 3])
@pytest.mark.parametrize("knows_metres", [True, False])
def test_a_stored_bundle_votes_with_its_labels_sizes(tmp_path, zoom, knows_metres):
    bundle = shutil.copytree(RELEASED, tmp_path / "bundle")
    if not knows_metres:
        manifest = json.loads((bundle / "manifest.json").read_text())
        manifest["object_sizes"] = {name: {"pixels": own["pixels"]} for name, own in manifest["object_sizes"].items()}
        del manifest["preprocessing"]["ground_resolution"]
        (bundle / "manifest.json").write_text(json.dumps(manifest))
    write_squares(tmp_path, 6, 5)
    row = np.hstack([decoded(file.read_bytes()) for file in sorted((tmp_path / "images").iterdir())])
    detector = Detector.load(bundle)
    found = detector.detect(resized(row, zoom))
    assert found.scales == [pytest.approx(1 / zoom, rel=0.2)]
    assert found.resolution == (pytest.approx(0.5 / zoom, rel=0.2) if knows_metres else None)
    assert len(found.detections) == pytest.approx(len(detector.detect(row, scale=1).detections), abs=2)


def test_evaluation_tells_the_resolution_too(tmp_path):
    labels = json.loads(write_squares(tmp_path, 4, 5).read_text())
    for file in (tmp_path / "images").iterdir():
        file.write_bytes(encoded(resized(decoded(file.read_bytes()), 3)))
    for each in labels["annotations"]:
        each["bbox"] = [3 * value for value in each["bbox"]]
    (tmp_path / "labels.json").write_text(json.dumps(labels))
    source, detector = LabelSource(labels=tmp_path / "labels.json"), Detector.load(RELEASED)
    assert (
        report(detector, source, None, scale=1)["all"]["AP50"]
        < 0.3
        < 0.7
        < report(detector, source, None)["all"]["AP50"]
    )


def test_the_real_car_park_as_a_coarse_jpeg_counts_as_its_geotiff_does(detector, data):
    file = data / "imagery/river-and-car-park.tif"
    placed = detector.detect(file, classes="vehicle")
    plain = detector.detect(encoded(resized(decoded(file.read_bytes()), 1 / 2), "JPEG", quality=90), classes="vehicle")
    assert (placed.resolution_from, plain.resolution_from) == ("georeferencing", "objects")
    assert plain.resolution == pytest.approx(2 * placed.resolution, rel=0.15)
    assert len(plain.detections) == pytest.approx(len(placed.detections), rel=0.25)


def test_real_empty_ground_has_no_resolution_and_no_objects(detector, data):
    found = detector.detect(decoded((data / "backgrounds/bare-field.tif").read_bytes())).to_dict()
    assert (found["resolution"], codes(found), found["detections"]) == (None, ["resolution_unknown"], [])


def test_real_stones_are_no_storage_tanks(detector, data):
    if not (photo := data / "brighton/images/DJI_0030.JPG").exists():
        pytest.skip("the Brighton photos are not among the test data")
    found = detector.detect(decoded(photo.read_bytes()))
    assert (found.resolution, found.detections) == (None, [])


def test_real_storage_tanks_of_unknown_resolution_are_all_reported(detector, data):
    farm = decoded((data / "tanks/images/train-0002.jpg").read_bytes())
    found, at_one = (detector.detect(farm, classes="storage_tank", scale=scale) for scale in (None, 1))
    assert len(found.detections) == len(at_one.detections) > 50
