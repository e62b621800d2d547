"""Training a ranker from a recipe."""

from collections.abc import Callable, Iterable, Iterator
from functools import reduce
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from skydew.bundle import checksum
from skydew.errors import InvalidValueError
from skydew.models.checkpoint import Checkpoint, load_start
from skydew.models.distributed import own_share
from skydew.models.ranker.losses import confidence
from skydew.models.ranker.metrics import means, metric_table
from skydew.models.ranker.network import RankerNetwork
from skydew.models.ranker.recipe import Architecture, RankerRecipe
from skydew.models.ranker.skydistill import Batch, RankerTraining
from skydew.models.ranker.splits import CACHE_FOLDER, split
from skydew.models.ranker.store import GAIN, LABELS, TAUGHT, fingerprint, surveyed
from skydew.models.ranker.widening import inherit, widened
from skydew.ranking.features import FeatureSpec, Matrix
from skydew.validation import validated

Scorer = Callable[[Matrix], NDArray[Any]]

# Columns that are all 0 when a request leaves their source out, or the model does not know it.
_OPTIONAL = (("place.", "place#"), ("place#",), ("carrier#",), ("lead.",), ("query.",), ("user.",))
_SCALING_SEARCHES = 512
_ALL = slice(None)


def torch_scorer(network: RankerNetwork) -> Scorer:
    @torch.no_grad()
    def score(matrix: Matrix) -> NDArray[Any]:
        scores: NDArray[Any] = network(torch.from_numpy(matrix).to(network.scale.device)).scores.cpu().numpy()
        return scores

    return score


def score_rows(scorer: Scorer, searches: Iterable[Matrix]) -> NDArray[np.float64]:
    """The metrics of each stored search that has any gain."""
    labelled = (rows for rows in searches if rows[:, GAIN].any())
    return metric_table((scorer(np.ascontiguousarray(rows[:, :-LABELS])), rows[:, GAIN]) for rows in labelled)


class RankerJob:
    """What the training loop needs of a ranker."""

    task = "ranker"

    def __init__(self, recipe: RankerRecipe) -> None:
        self._recipe = recipe
        self._start = load_start(recipe.start_from, self.task) if recipe.start_from else None
        settings = recipe.distillation
        taught = Checkpoint.load(settings.teacher, self.task) if settings and settings.teacher else None
        if self._start:
            stated = recipe.network.model_dump(exclude_unset=True)
            recipe.network = Architecture.model_validate(self._start.recipe["network"] | stated)
        spec = self._spec([checkpoint for checkpoint in (self._start, taught) if checkpoint])
        self.learned: dict[str, Any] = {"features": spec.stored()}
        # A teacher that was trained again is new data too.
        lessons = b"".join(each.numpy().tobytes() for each in taught.part("student").values()) if taught else b""
        self.data_fingerprint = checksum(fingerprint([*recipe.data.logs, *recipe.data.validation]).encode() + lessons)
        self.splits = split(recipe, spec)
        if not any(rows[:, GAIN].any() for rows in self.splits.validation_store.read(self.splits.validation)):
            raise InvalidValueError("no validation search has a click, a booking or a relevance")
        if settings and settings.scores:
            self._check_scores(settings.scores)
        self._optional = np.array([[name.startswith(group) for name in spec.columns] for group in _OPTIONAL])
        teacher = RankerNetwork.from_checkpoint(taught) if taught else None
        torch.manual_seed(recipe.training.seed)
        self.module = RankerTraining(RankerNetwork(recipe.network, spec), recipe.feedback, teacher, recipe.distillation)

    def _spec(self, sources: list[Checkpoint]) -> FeatureSpec:
        """The inputs of the starting point and of the teacher, and whatever else the logs hold."""
        folder = self._recipe.run_folder
        specs = [validated(FeatureSpec, each.learned["features"], "the teacher or start_from") for each in sources]
        if specs and (folder / "last.pt").exists():
            # A run keeps the inputs that it began with, even one from a release that added none.
            return FeatureSpec.model_validate(Checkpoint.load(folder / "last.pt", self.task).learned["features"])
        return reduce(
            widened, [*specs, surveyed(self._recipe.data.logs, self._recipe.data, folder.parent / CACHE_FOLDER)]
        )

    def _check_scores(self, name: str) -> None:
        searches = self.splits.store.read(self.splits.train)
        if all(np.isnan(rows[0, TAUGHT]) for rows in searches):
            raise InvalidValueError(f"distillation.scores: no search to train on has the column scores.{name}")

    def initialise(self) -> None:
        student = self.module.student
        if self._start:
            shape, before = self._recipe.network, Architecture.model_validate(self._start.recipe["network"])
            if shape.model_dump(exclude={"dropout"}) != before.model_dump(exclude={"dropout"}):
                raise InvalidValueError(
                    "[network] differs in shape from the checkpoint in start_from; leave it out to take that one"
                )
            inherit(student, RankerNetwork.from_checkpoint(self._start))
        sample = self._draw(self._recipe.training.steps, _SCALING_SEARCHES, torch.device("cpu"))
        student.fit_scaling(sample.features, trained=self._start is not None)

    def batches(self, steps: range, device: torch.device) -> Iterator[Batch]:
        count = self._recipe.training.batch_size
        return (self._draw(step, count, device, own_share(count)) for step in steps)

    def _draw(self, step: int, count: int, device: torch.device, share: slice = _ALL) -> Batch:
        recipe, splits = self._recipe, self.splits
        rng = np.random.default_rng([recipe.training.seed, step])
        exact = round(count * recipe.data.exact_share) if len(splits.exact) else 0
        chosen = np.concatenate([rng.choice(splits.train, count - exact), rng.choice(splits.exact, exact)])
        seeds = rng.integers(1 << 62, size=count)[share].tolist()
        searches = list(map(self._shortened, splits.store.read(chosen[share]), seeds))
        sizes = np.array([len(rows) for rows in searches])
        blanked = (rng.random((count, len(_OPTIONAL)))[share] < recipe.feedback.blanking) @ self._optional
        rows = np.concatenate(searches)
        features = rows[:, :-LABELS] * np.repeat(~blanked, sizes, axis=0)
        mask = np.arange(sizes.max()) < sizes[:, None]
        return Batch(*(torch.from_numpy(part).to(device) for part in (features, *rows[:, GAIN : TAUGHT + 1].T, mask)))

    def _shortened(self, rows: Matrix, seed: int) -> Matrix:
        """A long list keeps its clicked candidates, and a sample of the rest."""
        most = self._recipe.data.max_candidates
        if len(rows) <= most:
            return rows
        return rows[np.argsort(np.random.default_rng(seed).random(len(rows)) - (rows[:, GAIN] > 0))[:most]]

    def validate(self, student: RankerNetwork) -> dict[str, float]:
        searches = self.splits.validation_store.read(self.splits.validation)
        return means(score_rows(torch_scorer(student), searches)) | self._alpha_spread(student.scale.device)

    def _alpha_spread(self, device: torch.device) -> dict[str, float]:
        """If these are all alike, the entropy weight does nothing: raise gamma."""
        if not (settings := self._recipe.distillation):
            return {}
        batch = self._draw(0, _SCALING_SEARCHES // 4, device)
        scores = batch.padded(self.module.lesson(batch).scores)
        alpha = confidence(scores, batch.mask, settings.temperature, settings.alpha, settings.gamma)
        return {f"alpha p{share}": float(alpha.nanquantile(share / 100).nan_to_num()) for share in (10, 50, 90)}
