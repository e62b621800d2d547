"""A 20,000 × 20,000 tiled GeoTIFF through the CLI, beside one of a tenth the area."""

import tempfile
from pathlib import Path

import numpy as np
import rasterio
import simplejpeg
import typer
from rasterio.transform import from_origin

from benchmarks.harness import SKYDEW, run_measured
from skydew.loadtest import payloads


def write_scene(path: Path, side: int, tiles: Path | None) -> None:
    blocks = [np.moveaxis(simplejpeg.decode_jpeg(tile), 2, 0) for tile in payloads.tiles(tiles)]
    blocks = [block for block in blocks if block.shape == (3, 512, 512)]
    layout = {"tiled": True, "blockxsize": 512, "blockysize": 512, "compress": "jpeg", "photometric": "ycbcr"}
    place = {"crs": "EPSG:32631", "transform": from_origin(500_000, 5_800_000, 0.3, 0.3)}
    with rasterio.open(path, "w", "GTiff", side, side, 3, dtype="uint8", **place, **layout) as scene:
        for index, (_, window) in enumerate(scene.block_windows(1)):
            scene.write(blocks[index % len(blocks)][:, : window.height, : window.width], window=window)


def main(tiles: Path | None = None, side: int = 20_000) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small.tif"), Path(scratch, "large.tif")
        sides = {small: round(side / 10**0.5), large: side}
        runs: list[tuple[str, Path, tuple[object, ...]]] = []
        for path, length in sides.items():
            write_scene(path, length, tiles)
            detect = *SKYDEW, "detect", path, "--scale=1", "-o", Path(scratch, "found.geojson")
            runs.append(("skydew detect", path, detect))
        for name, path, command in runs:
            seconds, megabytes = run_measured(*command)
            rate = sides[path] ** 2 / 1e6 / seconds
            print(f"{name}, {sides[path]:,} px square: {seconds:.1f} s, {rate:.1f} megapixels/s, {megabytes:.0f} MB")


if __name__ == "__main__":
    typer.run(main)
