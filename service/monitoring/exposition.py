"""The board, in Prometheus' terms."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import accumulate

from prometheus_client import Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from prometheus_client.registry import Collector
from prometheus_client.utils import floatToGoString

from skydew.service.board import BULK, Board, Counts, Gauge, Key
from skydew.service.monitoring import drift, metrics
from skydew.service.served.catalogue import Catalogue

_SUMMED = ("process_resident_memory_bytes", "process_virtual_memory_bytes", "process_cpu_seconds", "process_open_fds")


def _family(series: metrics.Series, by_labels: dict[Key, list[Counts]]) -> Metric:
    kind = HistogramMetricFamily if series.buckets else CounterMetricFamily
    family, edges = kind(series.name, series.meaning, labels=series.labels), [*series.buckets, float("inf")]
    for labels, by_process in by_labels.items():
        total, *counts = map(sum, zip(*by_process, strict=True))
        if isinstance(family, HistogramMetricFamily):
            family.add_metric(labels, list(zip(map(floatToGoString, edges), accumulate(counts), strict=False)), total)
        else:
            family.add_metric(labels, total)
    return family


class Exposition(Collector):
    def __init__(self, board: Board, catalogue: Callable[[], Catalogue]) -> None:
        self._board, self._catalogue = board, catalogue

    def collect(self) -> Iterator[Metric]:
        board, found = self._board, defaultdict[str, dict[Key, list[Counts]]](dict)
        for key, counts in board.series():
            found[key[0]].setdefault(key[1:], []).append(counts)
        yield from (_family(series, found[series.name]) for series in metrics.ALL)
        queued = board.total(Gauge.QUEUED_ONLINE, BULK) + board.total(Gauge.QUEUED_PATIENT, BULK)
        yield GaugeMetricFamily("skydew_queued_requests", "Admitted and not yet started.", queued)
        yield GaugeMetricFamily("skydew_queued_bytes", "Request bodies in memory.", board.total(Gauge.BODY_BYTES))
        yield from drift.families(found[drift.SERIES], self._catalogue().models.values())
        yield self._models()
        yield from self._processes()

    def _models(self) -> Metric:
        labels = ["task", "name", "version", "device", "precision"]
        info = GaugeMetricFamily("skydew_model_info", "The loaded models.", labels=["model", *labels])
        for name, model in self._catalogue().models.items():
            info.add_metric([name, *map(model.describe().__getitem__, labels)], 1)
        return info

    def _processes(self) -> Iterator[Metric]:
        """The supervisor's, with the others' memory, CPU time and files added."""
        own, *others = (
            {family.name: family for family in ProcessCollector(pid=pid.__int__, registry=None).collect()}
            for pid in self._board.column(Gauge.PID)
            if pid
        )
        for name, family in own.items():
            if name in _SUMMED:
                added = sum(other[name].samples[0].value for other in others if name in other)
                family.samples = [each._replace(value=each.value + added) for each in family.samples]
            yield family
