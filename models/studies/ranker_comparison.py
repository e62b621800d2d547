"""SkyDistill beside its baselines and ablations, on simulated fuzzy searches.

Each seed draws its own training log and first weights. All are scored on one test log, whose lists were shown in
random order so that position favours no method. Each network keeps its best checkpoint on the training log's latest
searches, as LightGBM keeps its best round.
"""

import json
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

import lightgbm
import numpy as np
import typer
from matplotlib.figure import Figure
from numpy.typing import NDArray

from skydew.files import replacing
from skydew.models.checkpoint import Checkpoint
from skydew.models.ranker.logs.writing import write_log
from skydew.models.ranker.metrics import NAMES, means, metric_table
from skydew.models.ranker.network import RankerNetwork
from skydew.models.ranker.recipe import RankerRecipe
from skydew.models.ranker.simulator.searches import simulate
from skydew.models.ranker.splits import split
from skydew.models.ranker.store import LABELS, feature_rows
from skydew.models.ranker.training import Scorer, score_rows, torch_scorer
from skydew.models.training import RECIPES, read_recipe, train
from skydew.ranking.features import FeatureSpec

Metrics = dict[str, float]

_TEST_SEED, _TEST_SEARCHES = 1000, 4000
_EXACT, _FUZZY = 10_000, 3600
_AMOUNTS = (300, 1000, 3000)
_TABLE_AMOUNT = 1000
_SHORT = ["training.steps=320", "training.batch_size=32", "training.validate_every=40", "training.averaging=0.95"]
# Without a teacher, the student does better without dropout.
_ALONE = ["distillation=", "network.dropout=0"]
_STUDENTS = {
    "Student alone": _ALONE,
    "Student pre-trained on exact, fine-tuned": _ALONE,
    "SkyDistill without the soft term": ["distillation.soft_weight=0"],
    "SkyDistill without the hint term": ["distillation.hint_weight=0"],
    "SkyDistill without the pair term": ["distillation.pair_weight=0"],
    "SkyDistill with a fixed α": ["distillation.gamma=0"],
    "SkyDistill": [],
}
_PLOTTED = ("LightGBM, fuzzy", "LightGBM, pooled", "Student alone", "SkyDistill")


class _Seed:
    """Trains each method on one log, when first asked."""

    def __init__(self, folder: Path, seed: int) -> None:
        self._folder, self._seed, self._log = folder, seed, folder / "searches.jsonl"
        if not self._log.exists():
            write_log((each.search for each in simulate(_EXACT, _FUZZY, seed)), self._log)

    def _recipe(self, file: str, run: str, changes: list[str]) -> RankerRecipe:
        own = [f"data.logs={self._log}", f"training.seed={self._seed}", f"output={self._folder / run}"]
        recipe = read_recipe(RECIPES / file, [*own, "data.exact_share=0", "data.validation_share=0.15", *changes])
        assert isinstance(recipe, RankerRecipe)
        return recipe

    @cached_property
    def teacher(self) -> Path:
        changes = ["training.steps=600", "training.batch_size=48", "training.validate_every=200"]
        return train(self._recipe("ranker-teacher.toml", "teacher", changes))

    @cached_property
    def spec(self) -> FeatureSpec:
        return FeatureSpec.model_validate(Checkpoint.load(self.teacher).learned["features"])

    def student(self, name: str, amount: int) -> Scorer:
        changes = [f"distillation.teacher={self.teacher}", *_SHORT, f"data.max_searches={amount}", *_STUDENTS[name]]
        if "pre-trained" in name:
            exact = [*_ALONE, "data.kind=exact", "training.steps=800", "training.batch_size=48"]
            changes.append(f"start_from={train(self._recipe('ranker-student.toml', 'pre-trained', exact))}")
        if "fixed" in name:
            # The median of the entropy weight, so that only its variation is taken away.
            changes.append(f"distillation.alpha={self._student('SkyDistill', amount).metrics['alpha p50']}")
        return _scorer(train(self._recipe("ranker-student.toml", _run_name(name, amount), changes)))

    def _student(self, name: str, amount: int) -> Checkpoint:
        self.student(name, amount)
        return Checkpoint.load(self._folder / _run_name(name, amount))

    def boosted(self, pooled: bool, amount: int) -> Scorer:
        """Lambdarank on the same features, with LightGBM's own correction for position."""
        splits = split(self._recipe("ranker-student.toml", "trees", [f"data.max_searches={amount}"]), self.spec)
        categories = [index for index, name in enumerate(self.spec.columns) if name.endswith("#")]

        def dataset(searches: NDArray[np.intp]) -> lightgbm.Dataset:
            lists = [rows for rows in splits.store.read(searches) if rows[:, -LABELS].any()]
            rows = np.concatenate(lists)
            return lightgbm.Dataset(
                rows[:, :-LABELS],
                np.log2(rows[:, -LABELS] + 1).round(),
                group=list(map(len, lists)),
                position=(2 * np.log2(rows[:, -1] + 1)).astype(np.int32),
                categorical_feature=categories,
            )

        chosen = np.concatenate([splits.train, splits.exact]) if pooled else splits.train
        settings = {"objective": "lambdarank", "eval_at": [10], "learning_rate": 0.08, "num_leaves": 15}
        settings |= {"min_data_in_leaf": 100, "feature_fraction": 0.6, "max_bin": 63, "cat_smooth": 50}
        settings |= {"lambdarank_position_bias_regularization": 0.1, "seed": self._seed, "verbose": -1}
        stop = lightgbm.early_stopping(40, verbose=False)
        trees = lightgbm.train(settings, dataset(chosen), 400, [dataset(splits.validation)], callbacks=[stop])
        return lambda matrix: np.asarray(trees.predict(matrix))

    def methods(self, amount: int) -> dict[str, Callable[[], Scorer]]:
        return {
            "LightGBM, fuzzy": partial(self.boosted, False, amount),
            "LightGBM, pooled": partial(self.boosted, True, amount),
            "Teacher": lambda: _scorer(self.teacher),
            **{name: partial(self.student, name, amount) for name in _STUDENTS},
        }


def _run_name(name: str, amount: int) -> str:
    return "-".join(filter(str.isascii, f"{name} {amount}".lower().replace(",", "").split()))


def _scorer(checkpoint: Path) -> Scorer:
    return torch_scorer(RankerNetwork.from_checkpoint(Checkpoint.load(checkpoint)))


def _print_table(rows: dict[str, list[Metrics]]) -> None:
    print(f"| Method | {' | '.join(NAMES)} |\n|{'---|' * (1 + len(NAMES))}")
    for name, seeds in rows.items():
        columns = ([seed[metric] for seed in seeds] for metric in NAMES)
        cells = (f"{np.mean(each):.3f}" + (f" ± {np.std(each, ddof=1):.3f}" if each[1:] else "") for each in columns)
        print(f"| {name} | {' | '.join(cells)} |")


def _plot(results: dict[tuple[str, int], list[Metrics]], path: Path) -> None:
    figure = Figure(figsize=(6.5, 4), layout="constrained")
    axes = figure.subplots()
    for name in _PLOTTED:
        seen = np.array([[seed["NDCG@10"] for seed in results[name, amount]] for amount in _AMOUNTS])
        axes.errorbar(_AMOUNTS, seen.mean(axis=1), seen.std(axis=1), marker="o", capsize=3, label=name)
    axes.set(xscale="log", xlabel="Simulated fuzzy searches trained on", ylabel="NDCG@10 (mean and spread over seeds)")
    axes.set_xticks(_AMOUNTS, list(map(str, _AMOUNTS)))
    axes.minorticks_off()
    axes.legend()
    figure.savefig(path, dpi=110)


def main(output: Path = Path("runs/ranker-comparison"), seeds: int = 5) -> None:
    test = [each for each in simulate(0, _TEST_SEARCHES, _TEST_SEED, False) if each.search.gains().any()]
    results: dict[tuple[str, int], list[Metrics]] = defaultdict(list)
    for number in range(seeds):
        seed = _Seed(output / f"seed-{number}", number)
        rows = [feature_rows(each.search, seed.spec) for each in test]
        for amount in _AMOUNTS:
            for name, method in seed.methods(amount).items():
                if amount == _TABLE_AMOUNT or name in _PLOTTED:
                    saved = output / f"seed-{number}" / f"{_run_name(name, amount)}.json"
                    if not saved.exists():
                        with replacing(saved) as scratch:
                            scratch.write_text(json.dumps(means(score_rows(method(), rows))))
                    results[name, amount].append(json.loads(saved.read_text()))
    prices = (-np.array([offer.price for offer in each.search.candidates]) for each in test)
    gains = [each.search.gains() for each in test]
    table = {"Cheapest first": [means(metric_table(zip(prices, gains, strict=True)))]}
    table |= {name: found for (name, amount), found in results.items() if amount == _TABLE_AMOUNT}
    table["The true utility"] = [means(metric_table(zip((each.utility for each in test), gains, strict=True)))]
    _print_table(table)
    _plot(results, output / "fuzzy-data.png")


if __name__ == "__main__":
    typer.run(main)
