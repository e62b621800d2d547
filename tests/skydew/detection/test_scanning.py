"""Tiling and merging, with a stand-in network that finds white rectangles exactly."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from skydew.bundle import ImagePreprocessing
from skydew.detection.imagery.reading import open_image
from skydew.detection.imagery.window import cut, spans
from skydew.detection.objects.boxes import Boxes, choose
from skydew.detection.objects.merging import merge
from skydew.detection.objects.scanning import Scanner


def rectangles(pixels):
    stats = cv2.connectedComponentsWithStats((pixels[..., 0] > 200).astype(np.uint8))[2][1:, :4].astype(float)
    return np.hstack([stats[:, :2], stats[:, :2] + stats[:, 2:]]), np.full((len(stats), 1), 0.9)


def scan(boxes):
    pixels = np.zeros((1500, 1700), np.uint8)
    for x0, y0, x1, y1 in boxes:
        pixels[y0:y1, x0:x1] = 255
    with open_image(pixels) as image:
        found = Scanner(rectangles, ImagePreprocessing(input_scale=1)).scan(image, 0.5)
    return sorted(found.corners.round(6).tolist())


@given(st.integers(1, 5000))
def test_tiles_overlap_and_reach_the_edge(length):
    pieces = spans(length, 640, 128)
    assert (pieces[0][0], pieces[-1][1]) == (0, length)
    assert all(end - start <= 640 for start, end in pieces)
    assert all(before[1] - after[0] >= 128 for before, after in zip(pieces, pieces[1:], strict=False))  # noqa: RUF007


@given(st.integers(0, 1690), st.integers(0, 1490), st.integers(8, 1200), st.integers(8, 1200))
def test_an_object_of_any_size_comes_out_once_and_whole(x, y, width, height):
    box = [x, y, min(1700, x + width), min(1500, y + height)]
    assert scan([box]) == [box]


def test_close_neighbours_on_seams_stay_apart():
    boxes = [[x, y, x + 45, y + 45] for x in range(300, 1000, 47) for y in range(400, 700, 47)]
    assert scan(boxes) == boxes


def test_nodata_tiles_are_skipped():
    pixels, seen = np.zeros((1500, 1700, 4), np.uint8), []
    pixels[:50, :50] = 255
    with open_image(pixels) as image:
        Scanner(lambda tile: seen.append(1) or rectangles(tile), ImagePreprocessing(input_scale=1)).scan(image, 0.5)
    assert len(seen) == 1


def test_merging_100_000_boxes():
    starts = np.arange(317) * 50.0
    corners = np.array([(x, y, x + 40, y + 40) for x in starts for y in starts])
    grid, per_tile = cut(15_850, 15_850, 640, 128), []
    for tile in (tile for row in grid for tile in row):
        seen = corners.clip(tile[:2] * 2, tile[2:] * 2)
        seen = seen[(seen[:, 2:] - seen[:, :2] > 3).all(axis=1)]
        per_tile.append(Boxes(seen, np.full(len(seen), 0.9), np.zeros(len(seen), np.int64)))
    assert sorted(merge(grid, per_tile, 128).corners.tolist()) == corners.tolist()


def test_overlapping_guesses_vote_within_their_class():
    corners = np.array([[0, 0, 10, 10], [1, 0, 11, 10], [0, 0, 10, 10]], np.float32)
    found = choose(corners, np.array([[0.8, 0], [0.6, 0], [0, 0.7]], np.float32), 0.5)
    assert found.classes.tolist() == [0, 1]
    np.testing.assert_allclose(found.corners, [[3 / 7, 0, 10 + 3 / 7, 10], [0, 0, 10, 10]], rtol=1e-6)
