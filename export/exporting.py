"""`skydew export`: strip, build, check, and only then write."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skydew.bundle import MANIFEST_FILE, Size, checksum
from skydew.errors import InvalidValueError
from skydew.export import checks, detector, ranker
from skydew.export.destination import replaceable_manifest
from skydew.export.writing import Built, assemble, write_bundle
from skydew.models.ancestry import origins_of, training_data
from skydew.models.checkpoint import STUDENT_FILES, Checkpoint
from skydew.models.detector.evaluation.threshold import Purpose
from skydew.models.detector.labels import would_read
from skydew.models.detector.recipe import DetectorRecipe
from skydew.models.ranker.logs.files import refuse_writing_among
from skydew.models.ranker.recipe import RankerRecipe
from skydew.models.training import parse_recipe, read_document


def _student_in(path: Path) -> Checkpoint:
    checkpoint = Checkpoint.load(path)
    dropped: Counter[str] = Counter()
    for name, weight in checkpoint.weights.items():
        dropped[name.partition(".")[0]] += weight.numel()
    del dropped["student"]
    parts = ", ".join(f"{part} ({count:,} values)" for part, count in dropped.items())
    print(f"Dropped: {parts or 'nothing; the checkpoint holds only the student'}")
    weights = {name: weight for name, weight in checkpoint.weights.items() if name.startswith("student.")}
    return replace(checkpoint, weights=weights, resume=None, inherited=origins_of(checkpoint)[1:])


def _holds(file: Path, checkpoint: Checkpoint) -> bool:
    """Tell whether a file is a checkpoint of the same student."""
    try:
        stored, own = Checkpoint.load(file).part("student"), checkpoint.part("student")
    except InvalidValueError:
        return False
    return stored.keys() == own.keys() and all(weight.equal(own[name]) for name, weight in stored.items())


def _keep(checkpoint: Checkpoint, file: Path) -> None:
    """Write a student's checkpoint. Another one of that name may be its only copy, so it is set aside."""
    if file.exists():
        if _holds(file, checkpoint):
            return
        aside = file.rename(file.with_stem(f"{file.stem}-{checksum(file.read_bytes())[:12]}"))
        print(f"The earlier {file.name} is now {aside}")
    checkpoint.save(file)


def _measure(students: dict[Size, Built], budget_ms: float) -> None:
    """Print each student's accuracy and time.

    Only the fastest has to fit the budget: the service chooses it where the others would be late.
    """
    of = {size: f" of {size}" if len(students) > 1 else "" for size in students}
    for size, student in students.items():
        accuracy = student.described["accuracy"] = {k: round(v, 4) for k, v in student.described["accuracy"].items()}
        print(f"Validation{of[size]}:", ", ".join(f"{name} {value:.3f}" for name, value in accuracy.items()))
    latencies = checks.check_latency([student.reference_request for student in students.values()], budget_ms)
    for (size, student), latency in zip(students.items(), latencies, strict=True):
        student.described["latency"] = latency
        print(f"Reference request{of[size]}: p50 {latency.p50_ms} ms, p99 {latency.p99_ms} ms ({latency.machine})")


def _refuse_among_data(recipe: DetectorRecipe | RankerRecipe, folder: Path) -> None:
    """Refuse a folder in which the bundle's files would later be read as the recipe's logs or labels."""
    if isinstance(recipe, RankerRecipe):
        refuse_writing_among([*recipe.data.logs, *recipe.data.validation], folder)
        return
    data = recipe.data
    for source in (*data.training_sources, *data.validation_sources):
        if would_read(located := data.located(source), folder / MANIFEST_FILE):
            raise InvalidValueError(
                f"what is written to {folder} would be read as part of the labels in {located.labels}; "
                "choose a folder outside them"
            )


def export_bundle(
    path: Path,
    folder: Path,
    budget_ms: float,
    *,
    light: Path | None = None,
    recipe_file: Path | None = None,
    int8: bool = True,
    keep_student: bool = False,
    overrides: Sequence[str] = (),
    purpose: Purpose = "auto",
    score_threshold: float | None = None,
) -> None:
    paths: dict[Size, Path] = {"standard": path, "light": light} if light else {"standard": path}
    checkpoints = {size: _student_in(each) for size, each in paths.items()}
    standard = checkpoints["standard"]
    if light and (standard.task, standard.learned) != ("detector", checkpoints["light"].learned):
        raise InvalidValueError(f"--light needs two detectors of the same classes, which {path} and {light} are not")
    if recipe_file:
        restated = {key: value for key, value in read_document(recipe_file).items() if key in ("name", "data")}
        for checkpoint in checkpoints.values():
            checkpoint.recipe |= restated
    recipe = parse_recipe(standard.recipe, recipe_file or path, overrides)
    _refuse_among_data(recipe, folder)
    replaceable_manifest(folder, standard.task)
    standard.recipe = recipe.model_dump(mode="json")
    if isinstance(recipe, DetectorRecipe):
        checkpoints = {size: detector.without_classes(each, recipe.data) for size, each in checkpoints.items()}
        students, shared = detector.build(checkpoints, recipe, detector.Choices(int8, purpose, score_threshold))
    elif purpose != "auto" or score_threshold is not None:
        raise InvalidValueError("--purpose and --score-threshold are for detectors")
    else:
        students, shared = ranker.build(standard, recipe)
    _measure(students, budget_ms)
    data = training_data([origin for checkpoint in checkpoints.values() for origin in origins_of(checkpoint)])
    bundle = assemble(students, task=standard.task, name=recipe.name, training_data=data, **shared)

    write_bundle(bundle, folder)
    for size, file in STUDENT_FILES.items():
        if keep_student and size in checkpoints:
            _keep(checkpoints[size], folder / file)
        elif (folder / file).exists() and not (size in checkpoints and _holds(folder / file, checkpoints[size])):
            print(f"{folder / file} was left as it is, and is not this bundle's student")
    print(f"Wrote {bundle.manifest.name} {bundle.manifest.version} to {folder}")
