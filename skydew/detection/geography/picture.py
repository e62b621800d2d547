"""An image with its detections drawn."""

import os
import zlib
from pathlib import Path

from PIL import Image as Pillow
from PIL import ImageColor, ImageDraw

from skydew.detection.imagery.image import Image
from skydew.detection.imagery.pixels import Pixels
from skydew.detection.imagery.window import Window
from skydew.detection.results import ImageResult
from skydew.errors import InvalidValueError
from skydew.files import replacing

_LONGEST_SIDE = 4096
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
# A smaller box would be hidden by its own caption.
_CAPTIONED_SIDE = 16


def picture_paths(names: list[str], output: Path) -> dict[str, Path]:
    """In a folder, pictures keep the images' own subfolders, so tiles named alike stay apart."""
    if output.suffix.lower() in _FORMATS and not output.is_dir():
        if len(names) > 1:
            raise InvalidValueError(f"{len(names)} images need a folder as --output, with --format picture")
        return dict.fromkeys(names, output)
    files = [Path(name).resolve() for name in names]
    shared = os.path.commonpath([file.parent for file in files] or [Path()])
    return {name: output / f"{file.relative_to(shared)}.png" for name, file in zip(names, files, strict=True)}


def overview(image: Image, longest_side: int) -> Pixels:
    """The whole image as the model sees it, reduced to fit."""
    scale = min(1, longest_side / max(image.width, image.height))
    size = max(1, round(image.width * scale)), max(1, round(image.height * scale))
    return image.read_resampled(Window(0, 0, image.width, image.height), *size).pixels


def write_picture(image: Image, result: ImageResult, path: Path) -> None:
    picture = Pillow.fromarray(overview(image, _LONGEST_SIDE))
    draw, scale = ImageDraw.Draw(picture), max(picture.size) / max(image.width, image.height)
    for found in reversed(result.detections):
        x0, y0, x1, y1 = (side * scale for side in found.box)
        colour = ImageColor.getrgb(f"hsl({zlib.crc32(found.label.encode()) % 360}, 100%, 65%)")
        if found.rectangle:
            corners = [(x * scale, y * scale) for x, y in found.rectangle.corners]
            draw.line([*corners, *corners[:2]], colour, 2, "curve")
        else:
            draw.rectangle((x0, y0, x1, y1), outline=colour, width=2)
        if x1 - x0 >= _CAPTIONED_SIDE:
            caption, at = f"{found.label} {found.score:.2f}", (x0 + 1, max(0, y0 - 12))
            draw.rectangle(draw.textbbox(at, caption), fill=colour, outline=colour)
            draw.text(at, caption, fill="black")
    with replacing(path) as scratch:
        picture.save(scratch, _FORMATS[path.suffix.lower()])
