"""`skydew init` and `skydew import`: two ways to a model of one's own."""

from importlib.util import find_spec
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from skydew.errors import InvalidValueError
from skydew.validation import validated

Start = Literal["default", "imagenet", "scratch"]


def _detector(
    train: dict[str, Any], rendering: dict[str, str | None], is_given: bool, start: Start, keep_classes: bool
) -> tuple[dict[str, Any], list[str]]:
    from skydew.detection.imagery.image import Rendering
    from skydew.detection.options import DetectOptions
    from skydew.models.detector import starting
    from skydew.models.detector.labels import read_labels
    from skydew.models.detector.labels.yolo_settings import YAML, has_own_validation
    from skydew.models.detector.recipe import TrainingSource

    options = DetectOptions.parse(rendering)
    own = Rendering(options.bands, options.value_range)
    labels = read_labels(validated(TrainingSource, train, "the options"), own) if is_given else None
    chosen = starting.suited_settings(labels, start, keep_classes)
    notes = [
        *(starting.describe(labels) if labels else ()),
        f"network.input_scale is {chosen['network']['input_scale']}.",
        starting.TERMS[start],
    ]
    if chosen["network"]["input_scale"] > starting.FASTEST_SCALE:
        notes.append("At that scale a 512 px tile may take over 30 ms; if so, export with --budget-ms 0.")
    sets = {"train": train}
    if train["labels"].suffix.lower() in YAML:
        if has_own_validation(train["labels"]):
            sets["validation"] = train
        else:
            notes.append("No separate val images were found, so a part of train is held out.")
    return chosen | {"data": sets | own._asdict()}, notes


def init(
    task: Annotated[Literal["detector", "ranker"], typer.Argument()],
    data: Annotated[Path | None, typer.Argument(help="A detector's labels, or a ranker's logs.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="By default NAME.toml.")] = None,
    name: Annotated[str | None, typer.Option(help="The model's; by default my-detector or my-ranker.")] = None,
    images: Annotated[Path | None, typer.Option(help="A folder or one image, if not beside the labels.")] = None,
    class_field: Annotated[str | None, typer.Option(help="The field of a GIS layer that holds the class.")] = None,
    class_name: Annotated[str | None, typer.Option(help="The class of all of a GIS layer's objects.")] = None,
    area: Annotated[Path | None, typer.Option(help="Polygons around the part that was labelled.")] = None,
    bands: Annotated[str | None, typer.Option(metavar="R,G,B", help="Counted from 1.")] = None,
    value_range: Annotated[str | None, typer.Option(metavar="LOW,HIGH", help="For images that are not 8-bit.")] = None,
    keep_classes: Annotated[bool, typer.Option("--keep-classes", help="Also find the shipped classes.")] = False,
    start: Annotated[Start, typer.Option(help="A detector's first weights. The default are for research.")] = "default",
) -> None:
    """Write a recipe for your data, which explains every key."""
    from skydew.models.detector.recipe import DetectorRecipe
    from skydew.models.ranker.recipe import RankerRecipe
    from skydew.models.ranker.starting import settings_for
    from skydew.models.recipe import BaseRecipe
    from skydew.models.recipe_writing import write_recipe

    name = validated(BaseRecipe, {"name": name or f"my-{task}"}, "--name").name
    if task == "detector":
        paths = {"labels": data or Path("labels"), "images": images, "area": area}
        train: dict[str, Any] = {key: path and path.absolute() for key, path in paths.items()}
        train |= {"class_field": class_field, "class_name": class_name}
        if keep_classes and start != "default":
            raise InvalidValueError("--keep-classes keeps those of the shipped detector, so it needs --start default")
        chosen, notes = _detector(train, {"bands": bands, "value_range": value_range}, bool(data), start, keep_classes)
    elif any((images, class_field, class_name, area, bands, value_range, keep_classes, start != "default")):
        raise InvalidValueError("a ranker takes only its logs, --name and --output")
    else:
        chosen, notes = settings_for(data)
    output = output or Path(f"{name}.toml")
    write_recipe(
        DetectorRecipe if task == "detector" else RankerRecipe, chosen | {"task": task, "name": name}, notes, output
    )
    print(
        *notes, f"Wrote {output}. {'Next' if data else 'Name your data in it, then'}: skydew train {output}", sep="\n"
    )


def import_model(
    model: Annotated[
        Path, typer.Argument(metavar="MODEL", help="An Ultralytics export in ONNX, or a LightGBM model in text.")
    ],
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="The bundle's folder.")],
    name: Annotated[str | None, typer.Option(help="The model's; by default, the file's.")] = None,
    pandas_categories: Annotated[
        str | None, typer.Option(metavar="A,B", help="Those columns of a LightGBM model, if its file leaves them open.")
    ] = None,
) -> None:
    """Make a bundle of a detector or a ranker that you already have."""
    from skydew.export.destination import check_destination
    from skydew.export.lightgbm_text import is_lightgbm

    check_destination(folder, model, "ranker" if is_lightgbm(model) else "detector")
    if is_lightgbm(model):
        if not find_spec("onnx"):
            raise InvalidValueError('importing a ranker needs onnx; in the checkout, run: pip install ".[trees]"')
        from skydew.export.importing_trees import import_trees

        import_trees(model, folder, name, pandas_categories.split(",") if pandas_categories else ())
    elif pandas_categories:
        raise InvalidValueError("--pandas-categories is for a LightGBM model")
    else:
        from skydew.export.importing import import_bundle

        import_bundle(model, folder, name)
