"""Exporting a ranker. It stays in float: the graph is a small part of a request's time."""

from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from skydew.bundle import Size
from skydew.export import checks
from skydew.export.graphs import to_onnx
from skydew.export.writing import Built, assemble
from skydew.models.checkpoint import Checkpoint
from skydew.models.ranker.metrics import means
from skydew.models.ranker.network import RankerNetwork
from skydew.models.ranker.recipe import RankerRecipe
from skydew.models.ranker.splits import split
from skydew.models.ranker.store import LABELS
from skydew.models.ranker.training import score_rows, torch_scorer
from skydew.ranking.features import FeatureSpec
from skydew.ranking.ranker import REFERENCE_CANDIDATES, Ranker
from skydew.ranking.sample import sample_search

_COMPARED_SIZES = (1, 7, REFERENCE_CANDIDATES, 5000)


class _ScoresOnly(nn.Module):
    def __init__(self, student: RankerNetwork) -> None:
        super().__init__()
        self.student = student

    def forward(self, features: Tensor) -> Tensor:
        scores: Tensor = self.student(features).scores
        return scores


def build(checkpoint: Checkpoint, recipe: RankerRecipe) -> tuple[dict[Size, Built], dict[str, Any]]:
    """The checked student, and the manifest's other fields."""
    spec = FeatureSpec.model_validate(checkpoint.learned["features"])
    splits = split(recipe, spec)
    student = RankerNetwork.from_checkpoint(checkpoint)
    example = torch.zeros(8, len(spec.columns))
    graph = to_onnx(_ScoresOnly(student), example, {0: torch.export.Dim("candidates")}, "features", ["scores"])
    print(f"Weights in the graph, all the student's: {checks.check_provenance(graph, student):,}")
    built, shared = Built({"float32": graph}), {"features": spec.model_dump()}
    ranker = Ranker(assemble({"standard": built}, task="ranker", name=recipe.name, **shared))

    rows = np.concatenate(list(splits.validation_store.read(splits.validation[:200])))[:, :-LABELS]
    matrices = (np.resize(rows, (size, rows.shape[1])) for size in _COMPARED_SIZES)
    error = checks.check_agreement((ranker.infer(matrix), torch_scorer(student)(matrix)) for matrix in matrices)
    print(f"ONNX Runtime against torch, on {len(_COMPARED_SIZES)} sizes: within {error:.1e}")
    built.described["accuracy"] = means(score_rows(ranker.infer, splits.validation_store.read(splits.validation)))
    body = msgspec.json.encode(sample_search(REFERENCE_CANDIDATES))
    built.reference_request = lambda: msgspec.json.encode(ranker.rank(body))
    return {"standard": built}, shared
