"""`skydew detect`."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from skydew.cli.common import BundleOption, OutputOption, write_json
from skydew.errors import InvalidValueError

Format = Literal["json", "geojson", "coco", "picture"]
_BY_SUFFIX: dict[str, Format] = {".geojson": "geojson", ".png": "picture", ".jpg": "picture", ".jpeg": "picture"}


def detect(
    images: Annotated[list[str], typer.Argument(metavar="IMAGE...", help="Files, or folders of them.")],
    output: OutputOption = None,
    format: Annotated[Format | None, typer.Option(help="By default from the output's suffix, else json.")] = None,
    bundle: BundleOption = None,
    score_threshold: Annotated[float | None, typer.Option(help="By default, the bundle's.")] = None,
    classes: Annotated[list[str] | None, typer.Option(metavar="A,B", help="Keep only these.")] = None,
    max_detections: Annotated[int | None, typer.Option(help="For each image.")] = None,
    scale: Annotated[str, typer.Option(metavar="A,B", help="Resample first: 2 doubles the size.")] = "1",
    size: Annotated[Literal["standard", "light", "auto"], typer.Option(help="auto is standard.")] = "auto",
    oriented: Annotated[bool, typer.Option("--oriented", help="Add each object's oriented rectangle.")] = False,
    bands: Annotated[str | None, typer.Option(metavar="R,G,B", help="Counted from 1.")] = None,
    value_range: Annotated[str | None, typer.Option(metavar="LOW,HIGH", help="For images that are not 8-bit.")] = None,
    tile: Annotated[str | None, typer.Option(metavar="Z/X/Y", help="A web-map tile; auto reads the path.")] = None,
    bounds: Annotated[str | None, typer.Option(metavar="W,S,E,N", help="The image's edges, in --crs.")] = None,
    crs: Annotated[str | None, typer.Option(help="Such as EPSG:4326.")] = None,
    coco_labels: Annotated[Path | None, typer.Option(help="A COCO file whose ids the coco format uses.")] = None,
    device: Annotated[Literal["auto", "cpu", "cuda"], typer.Option()] = "auto",
) -> None:
    """Find objects in images of any size. A bad file is reported, the rest go on, and the exit is non-zero."""
    from skydew.detection.batch import Batch
    from skydew.detection.detector import Detector
    from skydew.detection.geography.coco import CocoIds
    from skydew.detection.geography.picture import picture_paths, write_picture

    format = format or _BY_SUFFIX.get(output.suffix.lower() if output else "", "json")
    detector = Detector.load(bundle, device=device)
    given = {"score_threshold": score_threshold, "max_detections": max_detections, "scale": scale, "bands": bands}
    given |= {"classes": ",".join(classes) if classes else None, "value_range": value_range}
    given |= {"size": size, "oriented": oriented}
    given |= {"tile": tile, "bounds": bounds, "crs": crs, "format": "geojson" if format == "geojson" else "json"}
    options = detector.options(given)
    batch = Batch(detector, options, images)
    if output and output.exists() and any(output.samefile(name) for name in batch.names if Path(name).exists()):
        raise InvalidValueError(f"{output} is one of the images; choose another --output")

    if format == "picture":
        if not output:
            raise InvalidValueError("a picture needs --output: a .png or .jpg file, or a folder")
        paths = picture_paths(batch.names, output)
        batch.run(lambda scene, result: write_picture(scene.image, result, paths[str(scene.name)]), show_warnings=True)
    elif format == "coco":
        ids = CocoIds(detector.manifest, batch.names, coco_labels)
        if findings := batch.run(show_warnings=True):
            write_json([entry for result, _ in findings for entry in ids.entries(result)], output)
    elif findings := batch.run(show_warnings=output is not None):
        write_json(detector.answer(findings, options), output)
    if batch.faults:
        raise typer.Exit(1)
