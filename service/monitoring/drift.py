"""The recent inputs of each model, against those that it was trained on."""

import math
from collections.abc import Iterator, Sequence

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily

from skydew.bundle import MISSING_BIN, UNKNOWN_BIN, VALUE_BINS, Histogram
from skydew.service.processes.messages import ModelInfo
from skydew.service.request import ModelVersion

# Counts are halved when they reach this, so they follow the latest requests at any rate of traffic.
_REMEMBERED = 300
_FEWEST = _REMEMBERED // 2
# Missing, unknown, and the bins between a histogram's 16 edges.
_MOST_BINS = VALUE_BINS + 17
# Added to every share, so that an empty bin gives a finite index and a rare one little noise.
_FLOOR = 0.005


def stability_index(live: Sequence[float], trained: Sequence[float]) -> float:
    """Compute the population stability index. Unknown and missing values are one bin, as they are in training."""
    now, then = ([sum(shares[:VALUE_BINS]), *shares[VALUE_BINS:]] for shares in (live, trained))
    return sum((a - b) * math.log((a + _FLOOR) / (b + _FLOOR)) for a, b in zip(now, then, strict=False))


class _Feature:
    """The recent values of one input, counted by bin."""

    def __init__(self, name: str, trained: Histogram | None) -> None:
        self.name = name
        self.trained = trained
        self.counts = [0.0] * _MOST_BINS
        self.total = 0.0

    def add(self, bin_: int) -> None:
        self.counts[bin_] += 1
        self.total += 1
        if self.total >= _REMEMBERED:
            self.counts = [count / 2 for count in self.counts]
            self.total /= 2


class Drift:
    """Watches the inputs of the models that are being served."""

    def __init__(self) -> None:
        self._features: dict[ModelVersion, list[_Feature]] = {}

    def watch(self, models: Sequence[ModelInfo]) -> None:
        """Watch these models, and forget the others."""
        features = {}
        for model in models:
            old = self._features.get(model.label, [])
            is_same = [(each.name, each.trained) for each in old] == list(model.watched.items())
            features[model.label] = old if is_same else [_Feature(*each) for each in model.watched.items()]
        self._features = features

    def observe(self, model: ModelVersion, bins: Sequence[int]) -> None:
        """Count one request, which has a bin for each of the model's watched inputs."""
        for feature, bin_ in zip(self._features.get(model, ()), bins, strict=False):
            feature.add(bin_)

    def families(self) -> Iterator[Metric]:
        labels = ["model", "version", "feature"]
        missing = GaugeMetricFamily("skydew_feature_missing_ratio", "Recent offers without it.", labels=labels)
        unknown = GaugeMetricFamily("skydew_feature_unknown_ratio", "Those with a value new to it.", labels=labels)
        drift = GaugeMetricFamily("skydew_feature_drift", "Population stability index against training.", labels=labels)
        for model, features in self._features.items():
            for feature in features:
                if not feature.total:
                    continue
                named = [*model, feature.name]
                shares = [count / feature.total for count in feature.counts]
                missing.add_metric(named, shares[MISSING_BIN])
                unknown.add_metric(named, shares[UNKNOWN_BIN])
                if feature.trained and feature.total >= _FEWEST:
                    drift.add_metric(named, stability_index(shares, feature.trained.shares))
        yield from (missing, unknown, drift)
