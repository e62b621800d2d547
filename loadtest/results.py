"""What a run measured, and whether it passes."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from skydew.bundle import BUDGET_MS, OBJECTIVE
from skydew.loadtest.scenarios import LoadPlan

# Fewer cannot show 99%.
FEWEST = 100
_STAGE = re.compile(r"(\w+);dur=([\d.]+)")


class Sample(NamedTuple):
    """One request that was sent, and what became of it."""

    endpoint: str
    planned: float
    """Seconds from the start."""
    ms: float
    """From the planned send to the answer's last byte."""
    status: int
    """0 where there was no answer."""
    size: str | None = None
    """The detector's student that answered."""
    payload: int = 0
    """Which of its route's bodies was sent."""
    server_timing: str = ""
    """The answer's header of that name."""

    @property
    def answered(self) -> bool:
        return 200 <= self.status < 300

    @property
    def good(self) -> bool:
        return self.answered and self.ms <= BUDGET_MS

    @property
    def stages(self) -> dict[str, float]:
        """Split its milliseconds by the service's stages. `outside` is the network and the generator itself."""
        spent = {stage: float(ms) for stage, ms in _STAGE.findall(self.server_timing)}
        total = spent.pop("total", 0)
        return spent | {"answer": total - sum(spent.values()), "outside": self.ms - total}


def write_samples(samples: list[Sample], path: Path) -> None:
    path.write_bytes(msgspec.json.encode(samples))


def read_samples(path: Path) -> list[Sample]:
    return msgspec.json.decode(path.read_bytes(), type=list[Sample])


def holds(good: int, planned: int) -> bool:
    return planned >= FEWEST and good >= OBJECTIVE * planned


@dataclass(frozen=True)
class Route:
    """One route's part of a run. A request that was planned but never sent is not good."""

    name: str
    planned: int
    samples: list[Sample]

    @property
    def good(self) -> int:
        return sum(sample.good for sample in self.samples)

    @property
    def answered(self) -> list[float]:
        return [sample.ms for sample in self.samples if sample.answered]

    def percentile(self, share: float) -> float:
        """Give a percentile of the answers' latency, in milliseconds."""
        return float(np.percentile(self.answered or [np.nan], share))

    @property
    def verdict(self) -> str:
        if holds(self.good, self.planned):
            return "pass"
        if len(self.samples) < max(FEWEST, OBJECTIVE * self.planned):
            return f"FAIL: too few were sent ({len(self.samples)} of {self.planned} planned; at least {FEWEST} needed)"
        causes = Counter(
            "late" if sample.answered else f"HTTP {sample.status}" if sample.status else "no answer"
            for sample in self.samples
            if not sample.good
        )
        return "FAIL: " + ", ".join(f"{count} {cause}" for cause, count in causes.most_common())

    @property
    def sizes(self) -> dict[str, float]:
        """Give each student's share of the answers."""
        counts = Counter(sample.size for sample in self.samples if sample.size)
        return {size: count / counts.total() for size, count in counts.most_common()}

    def __str__(self) -> str:
        share, latency = self.good / max(1, self.planned), [self.percentile(each) for each in (50, 99)]
        timing = "p50 {:.1f} ms, p99 {:.1f} ms".format(*latency) if self.answered else "none answered"
        timing += "".join(f", {part:.1%} {size}" for size, part in self.sizes.items())
        return f"/{self.name}: {self.good} of {self.planned} good ({share:.2%}), {timing}: {self.verdict}"


@dataclass(frozen=True)
class Run:
    """One load test: its plan, and the requests that were sent."""

    plan: LoadPlan
    samples: list[Sample]

    @cached_property
    def routes(self) -> dict[str, Route]:
        planned = Counter(endpoint for _, endpoint in self.plan.arrivals())
        rates = {"detect": self.plan.tile_rate, "rank": self.plan.rank_rate}
        return {
            name: Route(name, planned[name], [sample for sample in self.samples if sample.endpoint == name])
            for name, rate in rates.items()
            if rate
        }

    @property
    def passed(self) -> bool:
        return all(holds(route.good, route.planned) for route in self.routes.values())

    @property
    def goodput(self) -> float:
        return sum(route.good for route in self.routes.values()) / self.plan.seconds

    def __str__(self) -> str:
        return "\n  ".join(map(str, [self.plan, *self.routes.values()]))
