"""`skydew export`: strip, build, check, and only then write."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from skydew.export import checks, detector, ranker
from skydew.export.writing import write_bundle
from skydew.models.checkpoint import STUDENT_FILE, Checkpoint
from skydew.models.detector.recipe import DetectorRecipe
from skydew.models.training import parse_recipe


def strip(checkpoint: Checkpoint) -> tuple[Checkpoint, Counter[str]]:
    """The student alone, and how many values each dropped part held."""
    dropped: Counter[str] = Counter()
    for name, weight in checkpoint.weights.items():
        dropped[name.partition(".")[0]] += weight.numel()
    del dropped["student"]
    weights = {name: weight for name, weight in checkpoint.weights.items() if name.startswith("student.")}
    return replace(checkpoint, weights=weights, resume=None), dropped


def export_bundle(
    path: Path,
    folder: Path,
    budget_ms: float,
    *,
    int8: bool = True,
    keep_student: bool = False,
    overrides: Sequence[str] = (),
) -> None:
    checkpoint, dropped = strip(Checkpoint.load(path))
    recipe = parse_recipe(checkpoint.recipe, path, overrides)
    parts = ", ".join(f"{part} ({count:,} values)" for part, count in dropped.items())
    print(f"Dropped: {parts or 'nothing; the checkpoint holds only the student'}")
    if isinstance(recipe, DetectorRecipe):
        bundle, reference_request = detector.build(checkpoint, recipe, int8)
    else:
        bundle, reference_request = ranker.build(checkpoint, recipe)
    manifest = bundle.manifest
    manifest.accuracy = {name: round(value, 4) for name, value in manifest.accuracy.items()}
    print("Validation:", ", ".join(f"{name} {value:.3f}" for name, value in manifest.accuracy.items()))
    latency = manifest.latency = checks.check_latency(reference_request, budget_ms)
    print(f"Reference request: p50 {latency.p50_ms} ms, p99 {latency.p99_ms} ms ({latency.machine})")
    write_bundle(bundle, folder)
    if keep_student:
        checkpoint.save(folder / STUDENT_FILE)
    print(f"Wrote {manifest.name} {manifest.version} to {folder}")
