"""How far 20 labelled objects of a new class go, from each of several starting checkpoints.

The classes are iSAID's piers and the trees of one orthophoto. Each seed labels other objects, and follows the recipe
of `skydew init detector`. Every model is scored in float, on pixels that it was not trained on.
"""

import json
import sys
from collections import Counter
from contextlib import redirect_stdout
from itertools import product
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import pyogrio
import shapely
import typer
from rasterio.transform import Affine
from shapely.affinity import affine_transform
from shapely.geometry.base import BaseGeometry

from skydew.cli.starting import init
from skydew.models.checkpoint import Checkpoint
from skydew.models.detector.labels import read_labels
from skydew.models.detector.labels.dataset import LabelledImage
from skydew.models.detector.labels.source import LabelSource
from skydew.models.training import read_recipe, train

_LABELLED = 20
# With more piers on one tile, all the labels could come from one or two places.
_MOST_ON_A_TILE = 5


class Split(NamedTuple):
    """The few labels, and those that a model of them is scored on."""

    training: LabelSource
    held_out: LabelSource


def _read_piers(labels: Path) -> dict[str, Any]:
    """Read a COCO file, and keep only its piers."""
    document = json.loads(labels.read_bytes())
    [pier] = (each for each in document["categories"] if each["name"] == "pier")
    annotations = [each for each in document["annotations"] if each["category_id"] == pier["id"]]
    return {"images": document["images"], "annotations": annotations, "categories": [pier]}


def _write_tiles(document: dict[str, Any], tiles: set[int], path: Path) -> Path:
    images = [each for each in document["images"] if each["id"] in tiles]
    annotations = [each for each in document["annotations"] if each["image_id"] in tiles]
    path.write_text(json.dumps(document | {"images": images, "annotations": annotations}), encoding="ascii")
    return path


def _sample_tiles(document: dict[str, Any], seed: int) -> set[int]:
    counts = Counter(each["image_id"] for each in document["annotations"])
    chosen, wanted = set(), _LABELLED
    for tile in np.random.default_rng(seed).permutation(sorted(counts)).tolist():
        if counts[tile] <= min(wanted, _MOST_ON_A_TILE):
            chosen.add(tile)
            wanted -= counts[tile]
    return chosen


def piers(data: Path, seed: int, folder: Path) -> Split:
    """Label a sample of the training tiles, and hold out the validation tiles that have a pier."""
    training, validation = _read_piers(data / "isaid/train.json"), _read_piers(data / "isaid/val.json")
    with_piers = {each["image_id"] for each in validation["annotations"]}
    few = _write_tiles(training, _sample_tiles(training, seed), folder / "train.json")
    held_out = _write_tiles(validation, with_piers, folder / "val.json")
    return Split(*(LabelSource(labels=labels, images=data / "isaid/images") for labels in (few, held_out)))


def _strip(image: LabelledImage, seed: int) -> BaseGeometry:
    """Return the narrowest strip along the west, north, east or south edge that holds enough objects."""
    width, height = image.width, image.height
    for depth in range(1, min(width, height)):
        west, north = (0, 0, depth, height), (0, 0, width, depth)
        east, south = (width - depth, 0, width, height), (0, height - depth, width, height)
        strip = shapely.box(*(west, north, east, south)[seed % 4])
        if (part := image.within(strip)) and (~part.ignored).sum() >= _LABELLED:
            return strip
    raise typer.BadParameter(f"{image.path} has too few objects")


def _write_area(area: BaseGeometry, image: LabelledImage, path: Path) -> Path:
    assert image.placement
    assert isinstance(image.placement.grid, Affine)
    on_map = affine_transform(area, image.placement.grid.to_shapely())
    pyogrio.raw.write(path, shapely.to_wkb([on_map]), [], [], geometry_type="Polygon", crs=str(image.placement.crs))
    return path


def trees(data: Path, seed: int, folder: Path) -> Split:
    """Label a strip of the orthophoto, and hold out the rest of it."""
    whole = LabelSource(labels=data / "labels/OSBS_029.xml", images=data / "labels/OSBS_029.tif")
    [image] = read_labels(whole).images
    strip = _strip(image, seed)
    labelled = _write_area(strip, image, folder / "labelled.gpkg")
    rest = _write_area(image.extent - strip, image, folder / "rest.gpkg")
    return Split(*(whole.model_copy(update={"area": area}) for area in (labelled, rest)))


_SPLITS = {"piers": piers, "trees": trees}


def _scores(split: Split, folder: Path, changes: list[str]) -> dict[str, float]:
    recipe, few = folder / "recipe.toml", split.training
    if not recipe.exists():
        with redirect_stdout(sys.stderr):
            init("detector", few.labels, recipe, images=few.images, area=few.area)
    validation = [f"data.validation.{key}={path}" for key, path in split.held_out if isinstance(path, Path)]
    return Checkpoint.load(train(read_recipe(recipe, [*validation, *changes]))).metrics


def main(
    data: Path,
    starts: list[Path],
    classes: Annotated[list[str] | None, typer.Option("--class", help="piers or trees. By default, both.")] = None,
    changes: Annotated[list[str] | None, typer.Option("--set", help="As for skydew train.")] = None,
    seeds: int = 3,
    output: Path = Path("runs/few-labels"),
) -> None:
    """DATA holds `isaid` and `labels/OSBS_029.*`. Each of STARTS is a checkpoint, or `default`."""
    print("| Class | Seed | Start | AP50 | AP |\n|---|---|---|---|---|")
    for name, seed in product(classes or _SPLITS, range(seeds)):
        folder = output / f"{name}-{seed}"
        folder.mkdir(parents=True, exist_ok=True)
        split = _SPLITS[name](data.absolute(), seed, folder)
        for index, start in enumerate(starts):
            run = [f"start_from={start}", f"output={folder / f'start-{index}'}", f"training.seed={seed}"]
            scores = _scores(split, folder, [*run, *(changes or ())])
            print(f"| {name} | {seed} | {start} | {scores['AP50']:.3f} | {scores['AP']:.3f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
