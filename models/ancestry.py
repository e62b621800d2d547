"""The data behind a model: its own, and that of every model that it started from or was taught by."""

from contextlib import suppress
from pathlib import Path

from skydew.bundle import Bundle
from skydew.errors import InvalidValueError
from skydew.models.checkpoint import Checkpoint, load_start
from skydew.models.recipe import Provenance

Origins = list[dict[str, str]]
_UNSTATED = Provenance()
# The shipped ranker's terms restrict nothing, and are untrue of a model that went on to learn from real logs.
# They are told by their text, which is all that stored checkpoints record of an ancestor's terms.
_NOT_INHERITED = "No real user's data"


def _distinct(origins: Origins) -> Origins:
    return [each for index, each in enumerate(origins) if each not in origins[:index]]


def _as_inherited(origins: Origins) -> Origins:
    return [each | {"terms": _UNSTATED.terms} if each["terms"] == _NOT_INHERITED else each for each in origins]


def origins_of(checkpoint: Checkpoint, seen: frozenset[str] = frozenset()) -> Origins:
    """Return the descriptions and terms of a model's data, its own first."""
    own = {key: checkpoint.recipe["data"].get(key, default) for key, default in _UNSTATED}
    inherited = checkpoint.inherited
    return _distinct(
        [
            own,
            *(
                inherited_by(checkpoint.recipe, checkpoint.task, seen)
                if inherited is None
                else _as_inherited(inherited)
            ),
        ]
    )


def read_teacher(path: Path) -> Bundle:
    return Bundle.of_task("detector", None if path == Path("default") else path)


def _of_labelling_teacher(data: object) -> Origins:
    if not isinstance(data, dict) or not data.get("unlabelled"):
        return []
    teacher = read_teacher(Path(data["unlabelled"]["teacher"])).manifest
    stated = _UNSTATED.model_dump() | teacher.training_data
    return [
        stated | {"description": f"{stated['description']} (images model-labelled by {teacher.name} {teacher.version})"}
    ]


def _source_teachers(data: object) -> list[object]:
    if not isinstance(data, dict):
        return []
    sources = [data.get("train"), *data.get("sources", [])]
    return [source.get("teacher") for source in sources if isinstance(source, dict)]


def inherited_by(recipe: dict[str, object], task: str, seen: frozenset[str] = frozenset()) -> Origins:
    """Return the origins of the parents that a recipe names.

    Those of a format 1 checkpoint, which recorded none, may be gone.
    """
    distillation = recipe.get("distillation")
    parents = [recipe.get("start_from"), distillation.get("teacher") if isinstance(distillation, dict) else None]
    parents += _source_teachers(recipe.get("data"))
    origins = _of_labelling_teacher(recipe.get("data"))
    for parent in (str(each) for each in parents if each and str(each) not in seen):
        with suppress(InvalidValueError):
            origins += origins_of(load_start(Path(parent), task), seen | {parent})
    return _distinct([each for each in _as_inherited(origins) if each != _UNSTATED.model_dump()])


def training_data(origins: Origins) -> dict[str, str]:
    """Make the manifest's entry. `terms` has them all, so that no reader of it can miss one."""
    own, *others = origins
    descriptions = dict.fromkeys(each["description"] for each in others if each["description"] != own["description"])
    terms = dict.fromkeys(each["terms"] for each in others if each["terms"] not in (own["terms"], _UNSTATED.terms))
    return {
        "description": ". Built on a model of: ".join([own["description"], *descriptions]),
        "terms": ". Inherited: ".join([own["terms"], *terms]),
    }
