"""Prometheus metrics. One process sees every request, so each figure covers the whole service."""

import os
from collections.abc import Callable, Iterator
from functools import cache
from itertools import product

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily
from prometheus_client.registry import Collector

from skydew.bundle import BUDGET_MS
from skydew.service.inference import Exchange
from skydew.service.rank_pool import RankPool
from skydew.service.registry import ENDPOINTS, Registry
from skydew.service.slo import Objective

_BUCKETS = (0.001, 0.0025, 0.005, 0.0075, 0.01, 0.015, 0.02, 0.025, 0.03, 0.05, 0.1, 0.25, 1, 5, 30, 120)
_CLASSES = {True: "online", False: "bulk"}
_SUMMED = ("process_resident_memory_bytes", "process_virtual_memory_bytes", "process_cpu_seconds")


class _Models(Collector):
    def __init__(self, registry: Registry) -> None:
        self._registry = registry

    def collect(self) -> Iterator[Metric]:
        labels = ["name", "version", "device", "precision"]
        info = GaugeMetricFamily("skydew_model_info", "The loaded models.", labels=["task", *labels])
        for task, loaded in self._registry.loaded.items():
            info.add_metric([task, *(loaded.describe()[label] for label in labels)], 1)
        reloads = CounterMetricFamily("skydew_model_reloads", "Changed bundles.", labels=["task", "result"])
        for task, result in product(ENDPOINTS, ("swapped", "refused")):
            reloads.add_metric([task, result], self._registry.reloads[task, result])
        yield from (info, reloads)


class _Processes(Collector):
    """The standard process metrics, with the memory and CPU time of the ranking processes added."""

    def __init__(self, pool: RankPool) -> None:
        self._pool = pool

    def collect(self) -> Iterator[Metric]:
        own, *others = (
            {family.name: family for family in ProcessCollector(pid=pid.__int__, registry=None).collect()}
            for pid in (os.getpid(), *self._pool.pids)
        )
        for name, family in own.items():
            if name in _SUMMED:
                added = sum(other[name].samples[0].value for other in others if name in other)
                family.samples = [each._replace(value=each.value + added) for each in family.samples]
            yield family


class Metrics:
    def __init__(self, models: Registry, window_seconds: int) -> None:
        self.registry = registry = CollectorRegistry()
        self.objective = Objective(ENDPOINTS.values(), window_seconds)
        durations = Histogram(
            "skydew_request_duration_seconds",
            "From the body's last byte to a 2xx answer.",
            ["endpoint", "class"],
            buckets=_BUCKETS,
            registry=registry,
        )
        stages = Histogram(
            "skydew_stage_duration_seconds",
            "Time in queue, decode, infer and encode, summed over a request's tiles.",
            ["endpoint", "class", "stage"],
            buckets=_BUCKETS,
            registry=registry,
        )
        requests = Counter("skydew_requests", "Requests.", ["endpoint", "class", "status"], registry=registry)
        # Looking up labels costs more than observing.
        self._durations, self._stages = cache(durations.labels), cache(stages.labels)
        self._requests = cache(requests.labels)
        # From zero, or `rate` would miss each series' first step.
        for endpoint, kind in product(ENDPOINTS.values(), _CLASSES.values()):
            self._durations(endpoint, kind)
            for status in (200, 500, 503):
                self._requests(endpoint, kind, status)
        registry.register(_Processes(models.pool))
        registry.register(_Models(models))

    def gauge(self, name: str, meaning: str, read: Callable[[], float]) -> None:
        Gauge(name, meaning, registry=self.registry).set_function(read)

    def record(self, exchange: Exchange, status: int, now: float) -> None:
        endpoint, kind, seconds = exchange.endpoint, _CLASSES[exchange.online], now - exchange.arrived
        # A client's own fault is never eligible.
        eligible = exchange.online and not 400 <= status < 500
        self._requests(endpoint, _CLASSES[eligible], status).inc()
        if eligible:
            self.objective.record(endpoint, status == 200 and seconds <= BUDGET_MS / 1000, now)
        if status == 200:
            self._durations(endpoint, kind).observe(seconds)
            for stage, spent in exchange.stages.seconds.items():
                self._stages(endpoint, kind, stage).observe(spent)
