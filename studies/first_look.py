"""What a first look at each tile would lose and save. Every tile gets each of the `LOOKS`, and then a full search."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import compress
from pathlib import Path
from typing import Annotated, Any, TypeVar

import numpy as np
import PIL.Image
import typer

from skydew.detection.detector import Detector
from skydew.detection.engine.assembly import best_objects
from skydew.detection.engine.in_memory import TilesInMemory
from skydew.detection.engine.plan import ImagePlan
from skydew.detection.engine.tiles import TileResult
from skydew.detection.imagery.pixels import Pixels
from skydew.detection.imagery.reading import ImageInput, find_images
from skydew.detection.objects.boxes import Boxes, join
from skydew.detection.objects.geometry import box_iou
from studies.looks import LOOKS

_T = TypeVar("_T")

# Small images are enlarged to about a whole tile.
_SCALES = {"boats": 1.6, "hrsc": 2, "airports": 1.6, "airliners": 1.6, "nwpu-vhr10": 1, "tanks": 1, "isaid": 2}
_MOST_OF_A_SET = 410
# At a scale of 1, this is one tile.
_SEA_SIDE = 1024
# The images of `boats` have a thin frame, and a caption in their last tenth.
_FRAME, _ABOVE_CAPTION = 4, 0.9
_LEAST_WATER_ROWS, _AROUND_A_BOAT = 170, 16
# Simulated dusk and haze, in turn: a value `v` becomes `contrast * v + offset`.
_DIM_CONTRASTS, _DIM_OFFSETS = (0.3, 0.1), (20, 140)


@dataclass
class LookTally:
    """The sums of one look over one set."""

    seconds: float = 0
    passed_over: int = 0
    lost: Counter[str] = field(default_factory=Counter)


@dataclass
class SetTally:
    """The sums of the full search over one set, and those of each look."""

    seconds: float = 0
    tiles: int = 0
    objects: Counter[str] = field(default_factory=Counter)
    looks: dict[str, LookTally] = field(default_factory=lambda: {name: LookTally() for name in LOOKS})

    def row(self, name: str) -> str:
        cells = [name, f"{self.tiles:,}", f"{self.objects.total():,}"]
        for look in self.looks.values():
            lost = ", ".join(f"{count} of {self.objects[kind]} {kind}" for kind, count in look.lost.items())
            cells.append(f"{look.passed_over / self.tiles:.0%}; {look.seconds / self.seconds:.2f}; {lost or 0}")
        return f"| {' | '.join(cells)} |"


def _timed(work: Callable[..., _T], *arguments: Any) -> tuple[_T, float]:
    start = time.process_time()
    return work(*arguments), time.process_time() - start


def _objects(plan: ImagePlan, tiles: Iterable[TileResult]) -> Boxes:
    return join(list(best_objects(plan, TilesInMemory(tiles))[1]))


def _search(detector: Detector, source: ImageInput, scale: float | None, tally: SetTally) -> None:
    """Search an image in full, and add what each look would have cost and lost."""
    options = detector.options({"scale": scale})
    results = []
    is_searched = defaultdict(list)
    with detector.open(source, None, options) as (_, image, _, ground):
        plan = detector.plan(image.width, image.height, detector.choose_scales(image, ground, options), options)
        plan.choose_stretch(image)
        for planned in plan.tiles():
            patch, reading = _timed(image.read_resampled, *planned.tile)
            if patch.is_nodata:
                continue
            found, searching = _timed(plan.scanner.scan_patch, patch, planned.tile, planned.threshold)
            results.append(TileResult(planned.scale, planned.tile.window, found))
            tally.seconds += reading + searching
            for name, look in tally.looks.items():
                is_empty, looking = _timed(LOOKS[name], plan.scanner, patch.pixels)
                is_searched[name].append(not is_empty)
                look.passed_over += is_empty
                look.seconds += reading + looking + (0 if is_empty else searching)
    every = _objects(plan, results)
    tally.tiles += len(results)
    tally.objects.update(detector.classes[label] for label in every.classes)
    for name, look in tally.looks.items():
        if not all(is_searched[name]):
            kept = _objects(plan, compress(results, is_searched[name]))
            is_same = (box_iou(every.corners[:, None], kept.corners) > 0.5) & (every.classes[:, None] == kept.classes)
            look.lost.update(detector.classes[label] for label in every.classes[~is_same.any(axis=1)])


def _read(path: Path) -> Pixels:
    return np.asarray(PIL.Image.open(path).convert("RGB"))


def _validation_labels(folder: Path) -> Any:
    return json.loads((folder / "val.json").read_text(encoding="utf-8"))


def _validation_images(folder: Path) -> Iterator[Pixels]:
    images = _validation_labels(folder)["images"]
    step = -(-len(images) // _MOST_OF_A_SET)
    return (_read(folder / "images" / each["file_name"]) for each in images[::step])


def _dimmed(images: Iterable[Pixels], contrast: float) -> Iterator[Pixels]:
    for index, pixels in enumerate(images):
        yield (contrast * pixels + _DIM_OFFSETS[index % len(_DIM_OFFSETS)]).astype(np.uint8)


def _waters(folder: Path) -> Iterator[tuple[Pixels, list[Pixels]]]:
    """Mirror the rows above each image's labels into a scene, and cut out its boats. Some scenes have a shore."""
    labels = _validation_labels(folder)
    boxes = defaultdict(list)
    for each in labels["annotations"]:
        boxes[each["image_id"]].append([round(value) for value in each["bbox"]])
    for image in labels["images"]:
        own = boxes[image["id"]]
        rows = min([round(_ABOVE_CAPTION * image["height"]), *(top - _AROUND_A_BOAT for _, top, _, _ in own)])
        if rows < _LEAST_WATER_ROWS:
            continue
        pixels = _read(folder / "images" / image["file_name"])
        water = pixels[_FRAME:rows, _FRAME:-_FRAME]
        sea = np.pad(water, ((0, _SEA_SIDE), (0, _SEA_SIDE), (0, 0)), "symmetric")[:_SEA_SIDE, :_SEA_SIDE]
        room = _AROUND_A_BOAT
        yield sea, [pixels[y - room : y + h + room, max(0, x - room) : x + w + room] for x, y, w, h in own]


def _lone_boats(waters: list[tuple[Pixels, list[Pixels]]]) -> Iterator[Pixels]:
    """Put each boat alone at a random place in its own sea."""
    rng = np.random.default_rng(0)
    for sea, boats in waters:
        for boat in boats:
            y, x = rng.integers(_SEA_SIDE - np.array(boat.shape[:2]))
            scene = sea.copy()
            scene[y : y + boat.shape[0], x : x + boat.shape[1]] = boat
            yield scene


def _sets(data: Path, detector: Detector) -> Iterator[tuple[str, Iterable[ImageInput], float | None]]:
    """Name each set, with its images and their scale."""
    waters = [(sea, boats) for sea, boats in _waters(data / "boats") if not detector.detect(sea, scale=1).detections]
    for scale in (1, 2.5):
        side = int(_SEA_SIDE / scale)
        yield f"sea at {scale}", (sea[:side, :side] for sea, _ in waters), scale
    for name in ("countryside", "towns"):
        # These and the radar images are those on which no constant was chosen.
        yield name, find_images(data / name / "images")[1::2], 2.5
    yield "radar", find_images(data / "ssdd/images/train")[5::11], 2
    yield "forest and bare ground", find_images(data / "backgrounds"), 1
    yield "lone boats", _lone_boats(waters), 1
    for contrast in _DIM_CONTRASTS:
        yield f"lone boats at {contrast}", _dimmed(_lone_boats(waters), contrast), 1
    for name, scale in _SCALES.items():
        yield name, _validation_images(data / name), scale
        for contrast in _DIM_CONTRASTS:
            yield f"{name} at {contrast}", _dimmed(_validation_images(data / name), contrast), scale


def main(data: Annotated[Path, typer.Argument(help="Holds the default detector's sets, and ssdd.")]) -> None:
    detector = Detector.load(device="cpu")
    print("For each look: the tiles passed over; the processor's time, over a full search's; the objects lost.\n")
    print(f"| Set | Tiles | Objects | {' | '.join(LOOKS)} |\n{'|---' * (3 + len(LOOKS))}|")
    for name, images, scale in _sets(data, detector):
        tally = SetTally()
        for image in images:
            _search(detector, image, scale, tally)
        print(tally.row(name), flush=True)


if __name__ == "__main__":
    typer.run(main)
