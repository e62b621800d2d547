"""What objects tell of a resolution, alone and pooled, and how an image is then searched."""

import numpy as np
import pytest

from skydew.bundle import Manifest
from skydew.detection.objects.boxes import Boxes
from skydew.detection.options import DetectOptions
from skydew.detection.scales.estimate import Estimate
from skydew.detection.scales.planning import Ground, Planner
from skydew.detection.scales.pooling import pooled_resolution, takes_pooled
from skydew.detection.scales.vote import Peak

VEHICLE, AIRPLANE, TREE, COURT = range(4)
SIZES = {
    "vehicle": {"pixels": [6, 66], "metres": [3.7, 12], "working": [31, 85]},
    "airplane": {"pixels": [14, 103], "metres": [10, 75], "working": [18, 249]},
    "tree": {"pixels": [20, 60], "working": [15, 90]},
    "tennis_court": {"pixels": [42, 216], "metres": [24, 37], "working": [48, 343]},
}
MANIFEST = {"format_version": 2, "task": "detector", "name": "m", "version": "1", "checksums": {}}
PLANNER = Planner(Manifest(**MANIFEST, graphs={"int8": "g"}, classes=list(SIZES), object_sizes=SIZES))
TILE, PHOTO = 512**2, 4000 * 2250


def estimated(*groups, pixels=TILE, elongation=2.3, is_whole=True, mistaken=()):
    """Each group is so many objects of a class, with one length in pixels and one score. The threshold is 0.5."""
    ballot = PLANNER.ballot(None, DetectOptions(), 0.5, pixels)
    for count, label, length, score in groups:
        corners, rectangles = (
            np.tile(row, (count, 1)) for row in ([0, 0, length, length], [0, 0, length, length / elongation, 0])
        )
        found = Boxes(corners, np.full(count, score), np.full(count, label), rectangles)
        ballot.add(found, np.full(count, float(length)), np.full(count, is_whole))
    return ballot.estimate(mistaken)


def scales_of(label, estimate, ground=None):
    return [search.scale for search in PLANNER.plan(ground, DetectOptions(), estimate).searches if search.takes(label)]


def reported(label, score, estimate):
    """Give the score of an object that is found at a scale of 1."""
    [search] = PLANNER.plan(None, DetectOptions(), estimate).searches
    return search.select(Boxes(np.array([[0, 0, 40, 40.0]]), np.array([score]), np.array([label]))).scores[0]


@pytest.mark.parametrize("metres", [0.01, 0.1, 0.4])
def test_cars_tell_the_resolution_despite_a_few_false_ones(metres):
    estimate = estimated((6, VEHICLE, 4.6 / metres, 0.7), (2, VEHICLE, 1 / metres, 0.7))
    assert estimate.resolution == pytest.approx(metres, rel=0.02)


def test_a_depot_of_lorries_is_not_taken_for_large_cars():
    assert estimated((20, VEHICLE, 120, 0.7), elongation=12 / 2.5).resolution == pytest.approx(0.1, rel=0.05)


def test_airplanes_and_cut_cars_tell_nothing_however_many():
    assert estimated((200, AIRPLANE, 60, 0.9)).resolution is None
    assert estimated((20, VEHICLE, 30, 0.9), is_whole=False).resolution is None


def test_two_specks_in_a_large_photo_neither_tell_its_resolution_nor_outvote_a_car():
    specks = 2, VEHICLE, 20, 0.7
    assert estimated(specks).resolution == pytest.approx(0.23, rel=0.02)
    assert estimated(specks, pixels=PHOTO).resolution is None
    assert estimated(specks, (1, VEHICLE, 260, 0.65), pixels=PHOTO).resolution == pytest.approx(0.0177, rel=0.02)


def test_an_unknown_resolution_is_said_and_only_sure_objects_or_clear_classes_pass():
    empty, airport = estimated(pixels=PHOTO), estimated((10, AIRPLANE, 60, 0.85), pixels=PHOTO)
    plan = PLANNER.plan(None, DetectOptions(), empty)
    assert (plan.resolution, plan.resolution_from) == (None, None)
    assert [each.code for each in plan.warnings] == ["resolution_unknown"]
    assert reported(AIRPLANE, 0.7, empty) < 0.5 < reported(AIRPLANE, 0.8, empty)
    assert reported(VEHICLE, 0.7, airport) < 0.5
    assert reported(AIRPLANE, 0.55, airport) == reported(TREE, 0.55, empty) == 0.55


def test_objects_that_are_clearly_too_long_are_also_searched_smaller():
    at_one, smaller = scales_of(AIRPLANE, estimated((3, AIRPLANE, 600, 0.8)))
    assert at_one == 1
    assert 18 < 600 * smaller < 249


def test_light_aircraft_are_not_shrunk_to_suit_airliners():
    cars = 10, VEHICLE, 40, 0.7
    assert max(scales_of(AIRPLANE, estimated(cars, pixels=PHOTO))) * 48 < 18
    assert scales_of(AIRPLANE, estimated(cars, (10, AIRPLANE, 48, 0.85), pixels=PHOTO)) == [1]


def test_a_small_coarse_image_is_searched_as_it_is_and_enlarged_once_for_the_cars_that_it_showed():
    estimate = estimated((20, VEHICLE, 12, 0.7), (5, AIRPLANE, 11, 0.7))
    assert PLANNER.plan(None, DetectOptions(), estimate).scales == [3, 1]
    assert scales_of(VEHICLE, estimate) == [3, 1]
    assert scales_of(AIRPLANE, estimate) == scales_of(COURT, estimate) == [1]


def test_an_estimate_loses_no_object_of_an_unusual_length_in_a_small_image():
    at_one = PLANNER.plan(None, DetectOptions(), estimated((20, VEHICLE, 12, 0.7))).searches[-1]
    found = Boxes(np.array([[0, 0, 8, 8.0], [0, 0, 400, 400]]), np.array([0.6, 0.6]), np.array([AIRPLANE, COURT]))
    assert (at_one.scale, at_one.select(found).scores.tolist()) == (1, [0.6, 0.6])


def test_a_small_image_is_resampled_only_for_what_was_glimpsed():
    courts = 4, COURT, 70, 0.8
    assert PLANNER.plan(None, DetectOptions(), estimated(courts)).scales == [1]
    assert scales_of(VEHICLE, estimated(courts, (1, VEHICLE, 12, 0.35))) == [3, 1]
    assert min(scales_of(AIRPLANE, estimated((4, COURT, 170, 0.8), (1, AIRPLANE, 400, 0.35)))) < 1


def test_a_large_coarse_image_is_searched_as_it_is_too_and_enlarged_for_a_class_that_is_clearly_too_short():
    courts = 20, COURT, 36, 0.85
    assert scales_of(AIRPLANE, estimated(courts, pixels=PHOTO)) == [1]
    assert scales_of(AIRPLANE, estimated(courts, (10, AIRPLANE, 14, 0.85), pixels=PHOTO))[0] > 1.5
    assert scales_of(VEHICLE, estimated((20, COURT, 70, 0.85), pixels=PHOTO)) == [3, 1]


def test_a_file_that_takes_a_pooled_resolution_is_enlarged_though_it_showed_nothing():
    assert scales_of(VEHICLE, estimated(), Ground(0.35, source="objects")) == [3, 1]


def test_a_mistaken_class_is_not_reported_and_tells_no_resolution():
    stones = 30, AIRPLANE, 60, 0.88
    assert reported(AIRPLANE, 0.88, estimated(stones, pixels=PHOTO)) == 0.88
    assert reported(AIRPLANE, 0.88, estimated(stones, pixels=PHOTO, mistaken=[AIRPLANE])) < 0.5
    assert estimated((2, VEHICLE, 20, 0.7), mistaken=[VEHICLE]).resolution is None


@pytest.mark.parametrize(("length", "scale"), [(35, 1), (28, 1), (45, 1), (17.3, 2), (139, 0.25), (5, 3)])
@pytest.mark.parametrize("ground", [None, Ground(0.1)])
def test_a_class_without_metres_is_brought_to_the_size_of_its_labels(length, scale, ground):
    assert PLANNER.needs_survey(ground, DetectOptions())
    assert scales_of(TREE, estimated((10, TREE, length, 0.7)), ground) == [scale]


@pytest.mark.parametrize(
    ("ground", "given", "told"),
    [
        (Ground(0.3), 0.2, (0.3, "georeferencing")),
        (Ground(0.3, source="camera"), 0.2, (0.2, "given")),
        (Ground(0.3, source="camera"), None, (0.3, "camera")),
        (None, 0.2, (0.2, "given")),
        (None, None, (0.1, "objects")),
    ],
)
def test_which_source_is_believed(ground, given, told):
    plan = PLANNER.plan(ground, DetectOptions(resolution=given), Estimate(Peak(0.1, 5)))
    assert (plan.resolution, plan.resolution_from) == told


def test_faint_votes_of_one_camera_add_up_where_those_of_strangers_do_not():
    peaks = [Peak(0.019, 0.6), Peak(0.021, 0.6), Peak(0.3, 0.1), None]
    assert pooled_resolution(peaks, is_one_camera=True) == pytest.approx(0.02, rel=0.03)
    assert pooled_resolution(peaks, is_one_camera=False) is None


def test_a_data_set_is_not_forced_to_one_resolution():
    agreeing = [Peak(0.2, 9)] * 4
    assert pooled_resolution([*agreeing, None], is_one_camera=False) == pytest.approx(0.2, rel=0.02)
    assert pooled_resolution([*agreeing, Peak(0.1, 2), Peak(0.5, 2), None], is_one_camera=False) is None
    assert pooled_resolution(agreeing + [None] * 100, is_one_camera=False) is None
    assert not takes_pooled(Estimate(Peak(0.5, 2)), is_one_camera=True)
    assert not takes_pooled(Estimate(clear={AIRPLANE: 50}), is_one_camera=False)
