"""The routes that only the pages use. The pages themselves are tested in `browser/`."""

import tracemalloc

import numpy as np
import pytest

from skydew.detection.imagery.reading import open_image
from skydew.service.served.preview import Preview
from tests.pictures import decoded, raster
from tests.serving import problem


def test_a_preview_is_reduced_and_a_window_has_full_detail_in_the_same_colours(service):
    ramp = np.tile(np.linspace(0, 3000, 4096).astype(np.uint16)[None, :, None], (64, 1, 1))
    whole, part = (
        decoded(service.post(f"/playground/preview{query}", content=raster(ramp)).content).astype(int)
        for query in ("", "?window=3000,10,3400,50")
    )
    assert (whole.shape, part.shape) == ((32, 2048, 3), (40, 400, 3))
    assert np.abs(part[0, ::2] - whole[0, 1500:1700]).max() <= 3


@pytest.mark.parametrize("window", ["", "1,2,3", "0,0,1.5,9", "9,0,9,9", "-1,0,9,9", "0,0,513,9"])
def test_a_bad_window_is_refused(service, tile, window):
    assert "window" in problem(service.post(f"/playground/preview?window={window}", content=tile), 422, "invalid_value")


def test_only_a_preview_takes_a_window(service, tile):
    assert "window" in problem(service.post("/detect?window=0,0,9,9", content=tile), 422, "invalid_value")


@pytest.mark.parametrize(("kind", "bands"), [("uint8", 3), ("uint8", 1), ("uint16", 8), ("int32", 3), ("float64", 1)])
def test_a_preview_holds_no_more_than_it_declares(kind, bands):
    pixels = np.random.default_rng(0).integers(0, 200, (700, 2500, bands)).astype(kind)
    with open_image(raster(pixels, nodata=0)) as image:
        preview = Preview(image, {})
        tracemalloc.start()
        try:
            preview.draw(map)
            peak = tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()
        assert preview.memory / 4 < peak < preview.memory


def test_compressed_files_reach_any_client(service):
    path = "/static/swagger-ui/swagger-ui.css"
    packed, plain = (service.get(path, headers={"Accept-Encoding": each}) for each in ("gzip", "identity"))
    assert (packed.headers["content-encoding"], plain.headers.get("content-encoding")) == ("gzip", None)
    assert packed.text == plain.text
    assert ".swagger-ui" in plain.text
