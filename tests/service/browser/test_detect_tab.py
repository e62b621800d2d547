import json
import shutil
from itertools import combinations

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect

from tests.browsing import MARKUP, choose, curled, downloaded, press, settle
from tests.pictures import decoded, encoded, overlap, raster
from tests.serving import PRETRAINED, Service

BOXES = "#outlines rect"
RECTANGLES = "nodes => nodes.map(n => n.getBoundingClientRect()).map(r => [r.left, r.top, r.right, r.bottom])"


def on_screen(page, selector):
    return np.array(page.locator(selector).evaluate_all(RECTANGLES))


def open_image(page, name, content):
    choose(page, name, content)
    expect(page.locator("#image-name")).to_have_text(name)
    expect(page.locator("#download-json")).to_be_visible()
    settle(page)


def seen_pixels(page, selector):
    page.locator("#outlines, #captions").evaluate_all("nodes => nodes.forEach(node => node.style.opacity = 0)")
    page.locator("image[href]").evaluate_all("nodes => Promise.all(nodes.map(node => node.decode()))")
    return decoded(page.locator(selector).screenshot())


def test_boxes_are_named_and_follow_the_threshold_and_the_classes(page, detector, tile):
    page.goto("/")
    slider, found = page.get_by_role("slider", name="Score threshold"), detector.detect(tile).detections
    expect(slider).to_have_value(f"{detector.score_threshold:g}")
    open_image(page, MARKUP + ".jpg", tile)
    expect(page.locator(BOXES)).to_have_count(len(found))
    expect(page.locator("#detect .timing")).to_contain_text("of the 30 ms budget")
    captions = on_screen(page, "#captions g")
    assert len(captions) >= 0.75 * len(found)
    assert (captions[:, 3] - captions[:, 1]).min() >= 12
    assert max(overlap(*pair) for pair in combinations(on_screen(page, "#captions path"), 2)) == 0
    page.locator(BOXES).last.click()
    expect(page.locator("#readout")).to_contain_text(f"{found[0].label} {found[0].score:.2f}")

    page.get_by_role("checkbox", name="airplane").uncheck()
    expect(page.locator(BOXES)).to_have_count(sum(each.label != "airplane" for each in found))
    slider.fill("0.99")
    expect(page.locator("#classes")).to_contain_text("Nothing found at this threshold.")

    paint = """async count => {
        const { colour } = await import('./static/marks.js'), pen = new OffscreenCanvas(count, 1).getContext('2d');
        for (let index = 0; index < count; index++) pen.fillStyle = colour(index), pen.fillRect(index, 0, 1, 1);
        return [...pen.getImageData(0, 0, count, 1).data];
    }"""
    colours = np.reshape(page.evaluate(paint, 20), (-1, 4))
    assert min(np.linalg.norm(a - b) for a, b in combinations(colours[: len(detector.classes)], 2)) > 70
    assert min(np.linalg.norm(a - b) for a, b in combinations(colours, 2)) > 40


def test_the_downloads_and_the_command_give_what_is_shown(page, tile, tmp_path):
    page.goto("/")
    (tmp_path / "it's $HOME.jpg").write_bytes(tile)
    open_image(page, "it's $HOME.jpg", tile)
    page.get_by_label("Size").select_option("light")
    page.get_by_label("Oriented rectangles").check()
    expect(page.locator("#detect .curl")).to_contain_text("size=light&oriented=true")
    settle(page)
    page.get_by_role("checkbox", name="airplane").uncheck()
    answer = downloaded(page, "Download JSON")
    assert answer == curled(page, tmp_path)
    assert answer["model"]["size"] == "light"
    drawn = page.locator("#outlines polygon").evaluate_all(
        "nodes => nodes.map(n => [...n.points].map(p => [p.x, p.y]))"
    )
    found = answer["results"][0]["detections"]
    assert np.array(drawn[::-1]) == pytest.approx(np.array([each["rectangle"]["corners"] for each in found]), abs=0.01)

    press(page, "Download GeoJSON")
    expect(page.locator("#detect .error")).to_contain_text("needs georeferencing")
    page.get_by_label("Web-map tile").fill("18/131072/131071")
    page.keyboard.press("Tab")
    expect(page.locator("#detect .curl")).to_contain_text("tile=18")
    features = downloaded(page, "Download GeoJSON")["features"]
    assert [each["properties"]["label"] for each in features] == [each["label"] for each in found]
    assert all(0 <= degrees < 0.0014 for degrees in features[0]["geometry"]["coordinates"][0][0])


def test_a_warning_sets_its_option_and_the_next_image_starts_afresh(page, tile, tmp_path):
    page.goto("/")
    open_image(page, "deep.tif", raster(decoded(tile)[..., [0, 1, 2, 2, 2]].astype(np.uint16) * 8))
    for name in ("bands", "value_range"):
        press(page, f"Set {name}")
        expect(page.locator("#detect .curl")).to_contain_text(f"{name}=")
    expect(page.locator("#detect .warning")).to_have_count(0)
    page.get_by_label("Scale").fill("0.5,1")
    page.keyboard.press("Tab")
    expect(page.locator("#detect .curl")).to_contain_text("scale=0.5,1")

    (path := tmp_path / "same.jpg").write_bytes(b"hello")
    page.locator("#file").set_input_files(path)
    expect(page.locator("#detect .error")).to_contain_text("not a JPEG")
    # A browser reports no change when the field already holds the file that is chosen.
    expect(page.locator("#file")).to_have_value("")
    path.write_bytes(tile)
    page.locator("#file").set_input_files(path)
    expect(page.locator("#detect .curl")).to_contain_text("/detect?score_threshold=")
    expect(page.get_by_label("Scale")).to_have_value("")


def test_the_picture_is_the_one_that_the_model_saw(page, tile):
    page.goto("/")
    pixels, turned = decoded(tile)[:320], Image.Exif()
    turned[274] = 6
    files = {
        "deep.png": raster(pixels.astype(np.uint16) * 8, "PNG"),
        "turned.webp": encoded(np.rot90(pixels), "WEBP", exif=turned),
        "turned.jpg": encoded(np.rot90(pixels), "JPEG", exif=turned),
    }
    for name, content in files.items():
        open_image(page, name, content)
        seen = np.asarray(Image.fromarray(seen_pixels(page, "#overview")).resize((512, 320)))
        assert np.corrcoef(seen.ravel(), pixels.ravel())[0, 1] > 0.9, name
        assert seen.mean() > pixels.mean() / 2, name


def test_a_scene_zooms_to_full_detail(page, tile):
    """Its stripes, a pixel wide, average out in any reduced picture."""
    pixels = np.zeros((512, 6000, 3), np.uint8)
    pixels[:, ::2], pixels[:, 4000:4512] = 200, decoded(tile)
    page.goto("/")
    page.get_by_label("Size").select_option("light")
    open_image(page, "wide.tif", raster(pixels))
    tiny, picture = on_screen(page, BOXES), page.locator("#picture")
    picture.scroll_into_view_if_needed()
    aim = on_screen(page, BOXES)[-1].reshape(2, 2).mean(axis=0).round()
    page.mouse.move(*aim)
    page.mouse.wheel(0, -250)
    expect(picture).to_have_class("zoomed")
    settle(page)
    grown = on_screen(page, BOXES)[-1]
    assert grown[2] - grown[0] == pytest.approx(2 * (tiny[-1, 2] - tiny[-1, 0]), abs=3)
    assert (grown[0] + grown[2]) / 2 == pytest.approx(aim[0], abs=2)

    press(page, "Actual size")
    settle(page)
    before = on_screen(page, "#overview")[0, 0]
    picture.hover()
    left, top, right, bottom = on_screen(page, "#picture")[0]
    page.mouse.down()
    page.mouse.move((left + right) / 2 + 100, (top + bottom) / 2)
    page.mouse.up()
    picture.press("ArrowLeft")
    settle(page)
    assert on_screen(page, "#overview")[0, 0] == pytest.approx(before + 180, abs=1)
    press(page, "Zoom in")
    settle(page)
    seen = seen_pixels(page, "#picture")
    assert np.ptp(seen[len(seen) // 2, 20:40, 0]) > 80


def test_two_fingers_zoom(page, tile):
    page.goto("/")
    open_image(page, "tile.jpg", tile)
    page.locator("#picture").scroll_into_view_if_needed()
    x, y = on_screen(page, "#picture")[0].reshape(2, 2).mean(axis=0)
    before, touch = np.ptp(on_screen(page, "#overview")[0, ::2]), page.context.new_cdp_session(page)
    for kind, reach in (("touchStart", 30), ("touchMove", 60), ("touchMove", 90)):
        fingers = [{"x": x - reach, "y": y}, {"x": x + reach, "y": y}]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    expect(page.locator("#zoom-value")).to_have_text(f"{300 * before / 512:.0f}%")


@pytest.fixture(scope="module")
def two_detectors(tmp_path_factory):
    models = tmp_path_factory.mktemp("models")
    for name in ("detector", "other"):
        manifest = shutil.copytree(PRETRAINED / "detector", models / name) / "manifest.json"
    described = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(described | {"classes": [MARKUP + name for name in described["classes"]]}))
    with Service(models=models, api_key="s3cret", workers=1) as service:
        yield service


def test_the_key_and_the_choice_of_model(page, two_detectors, tile, tmp_path):
    page.goto(two_detectors.url)
    expect(page.locator("#detect .error")).to_contain_text("needs its API key")
    choose(page, "tile.jpg", tile)
    for key, outcome in (("wrong ключ", "That API key is wrong"), ("s3cret", "airplane")):
        page.get_by_label("API key").fill(key)
        page.keyboard.press("Enter")
        expect(page.locator("#detect")).to_contain_text(outcome)
    page.get_by_role("combobox", name="Model").select_option("other")
    expect(page.locator("#captions")).to_contain_text(MARKUP + "airplane")
    expect(page.locator("#detect .curl")).to_contain_text("model=other")
    assert "s3cret" not in page.content()
    (tmp_path / "tile.jpg").write_bytes(tile)
    assert curled(page, tmp_path, SKYDEW_API_KEY="s3cret") == downloaded(page, "Download JSON")
