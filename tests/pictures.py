"""Images made for tests."""

import io
import json
import warnings
from collections import Counter

import numpy as np
import rasterio
from PIL import Image
from rasterio.io import MemoryFile

from skydew.detection.imagery.reading import open_image
from skydew.detection.imagery.window import Window


def decoded(data):
    return np.asarray(Image.open(io.BytesIO(data)).convert("RGB"))


def encoded(image, kind="PNG", **options):
    buffer = io.BytesIO()
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(buffer, kind, **options)
    return buffer.getvalue()


def raster(pixels, driver="GTiff", colours=None, mask=None, names=None, **profile):
    height, width, count = pixels.shape
    with warnings.catch_warnings(action="ignore"), MemoryFile() as memory:
        with memory.open(driver=driver, width=width, height=height, count=count, dtype=pixels.dtype, **profile) as file:
            if colours:
                file.colorinterp = [rasterio.enums.ColorInterp[name] for name in colours]
            if names:
                file.descriptions = names
            file.write(np.moveaxis(pixels, 2, 0))
            if mask is not None:
                file.write_mask(mask)
        return memory.read()


def pixels_of(image, **options):
    with open_image(image, **options) as opened:
        return opened.read(Window(0, 0, opened.width, opened.height))


def overlap(first, second):
    width = max(0, min(first[2], second[2]) - max(first[0], second[0]))
    shared = width * max(0, min(first[3], second[3]) - max(first[1], second[1]))
    return shared / (sum((box[2] - box[0]) * (box[3] - box[1]) for box in (first, second)) - shared)


def write_squares(folder, count, seed):
    """A COCO set of red and blue squares on noise, which a tiny network learns in seconds."""
    rng, labels = np.random.default_rng(seed), {"images": [], "annotations": []}
    (folder / "images").mkdir(parents=True)
    for index in range(count):
        pixels = rng.integers(80, 140, (128, 128, 3), np.uint8)
        for category, left in enumerate((4, 68)):
            x, y, side = left + int(rng.integers(20)), int(rng.integers(4, 80)), int(rng.integers(24, 36))
            pixels[y : y + side, x : x + side] = ((250, 20, 20), (20, 20, 250))[category]
            labels["annotations"].append({"image_id": index, "category_id": category, "bbox": [x, y, side, side]})
        Image.fromarray(pixels).save(folder / "images" / f"{index}.png")
        labels["images"].append({"id": index, "file_name": f"{index}.png"})
    labels["categories"] = [{"id": 0, "name": "red"}, {"id": 1, "name": "blue"}]
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder / "labels.json"


def on_ground(pixels, metres=0.5, left=0.0, top=0.0, **profile):
    """A GeoTIFF in UTM, whose corner is so many metres east and south of a fixed one."""
    grid = rasterio.Affine(metres, 0, 500_000 + left, 0, -metres, 5_760_000 - top)
    return raster(pixels, crs="EPSG:32631", transform=grid, **profile)


def resized(pixels, across, down=None):
    """By these factors, as a sensor of that resolution would see it."""
    size = round(pixels.shape[1] * across), round(pixels.shape[0] * (down or across))
    return np.asarray(Image.fromarray(pixels).resize(size, Image.Resampling.LANCZOS))


def tally(detections):
    """How many there are of each class, in a result or in its JSON."""
    return Counter(each["label"] if isinstance(each, dict) else each.label for each in detections)


ON_THE_TILE = {"storage_tank": 6, "tennis_court": 3, "airplane": 3}
"""What the drawn sample tile shows, at 0.5 m a pixel."""
