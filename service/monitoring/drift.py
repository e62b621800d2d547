"""The recent inputs of each model, against those that it was trained on."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from skydew.bundle import MISSING_BIN, UNKNOWN_BIN, VALUE_BINS
from skydew.service.board import MAX_LABEL, Board, Counts, Key
from skydew.service.served.model import ServedModel

SERIES = "feature_bins"
# A process halves its counts when they reach this, so they follow the latest requests at any rate of traffic.
_REMEMBERED = 300
_FEWEST = _REMEMBERED // 2
# Added to every share, so that an empty bin gives a finite index and a rare one little noise.
_FLOOR = 0.005


def _key(model: ServedModel, feature: int) -> Key:
    return model.name[:MAX_LABEL], model.manifest.version[:MAX_LABEL], str(feature)


def observe(board: Board, model: ServedModel, bins: Sequence[int]) -> None:
    """The first of a feature's counts is their sum."""
    for feature, found in enumerate(bins):
        counts = board.counts(SERIES, *_key(model, feature))
        counts[0] += 1
        counts[1 + found] += 1
        if counts[0] >= _REMEMBERED:
            for index, count in enumerate(counts):
                counts[index] = count / 2


def stability_index(live: Sequence[float], trained: Sequence[float]) -> float:
    """The population stability index. Training cannot tell an unknown value from a missing one, so those are one."""
    now, then = ([sum(shares[:VALUE_BINS]), *shares[VALUE_BINS:]] for shares in (live, trained))
    return sum((a - b) * math.log((a + _FLOOR) / (b + _FLOOR)) for a, b in zip(now, then, strict=False))


def families(found: Mapping[Key, list[Counts]], models: Iterable[ServedModel]) -> Iterator[Metric]:
    """`found` has each process's counts."""
    labels = ["model", "version", "feature"]
    missing = GaugeMetricFamily("skydew_feature_missing_ratio", "Of recent offers, those without it.", labels=labels)
    unknown = GaugeMetricFamily("skydew_feature_unknown_ratio", "Those with a value new to the model.", labels=labels)
    drift = GaugeMetricFamily("skydew_feature_drift", "Population stability index against training.", labels=labels)
    for model in models:
        for feature, (name, trained) in enumerate(model.watched.items()):
            total, *counts = map(sum, zip(*found.get(_key(model, feature), [[0]]), strict=True))
            if total:
                shares, named = [count / total for count in counts], [model.name, model.manifest.version, name]
                missing.add_metric(named, shares[MISSING_BIN])
                unknown.add_metric(named, shares[UNKNOWN_BIN])
                if trained and total >= _FEWEST:
                    drift.add_metric(named, stability_index(shares, trained.shares))
    yield from (missing, unknown, drift)
