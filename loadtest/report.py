"""A load test's report: one HTML file with its plots inside."""

import base64
import html
import io
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from skydew.bundle import BUDGET_MS
from skydew.files import replacing
from skydew.loadtest.results import Run

_PERCENTILES = 100 - np.geomspace(100, 0.1, 200)


def _plot(run: Run) -> bytes:
    figure = Figure(figsize=(12, 4.5), layout="constrained")
    timeline, tail = figure.subplots(1, 2, sharey=True, width_ratios=(2, 1))
    for name, route in run.routes.items():
        for size in sorted(route.sizes, reverse=True) or [""]:
            answers = [(each.planned, each.ms) for each in route.samples if each.answered and (each.size or "") == size]
            timeline.plot(*np.reshape(answers, (-1, 2)).T, ".", markersize=2, label=f"/{name} {size}")
        tail.plot(100 - _PERCENTILES, np.percentile(route.answered or [np.nan], _PERCENTILES), label=f"/{name}")
    failures = [(sample.planned, sample.ms) for sample in run.samples if not sample.answered]
    timeline.plot(*np.reshape(failures, (-1, 2)).T, "rx", markersize=3, label="refused or failed")
    timeline.set(xlabel="Planned send (s)", ylabel="Latency (ms)", yscale="log")
    timeline.legend(markerscale=3)
    tail.legend()
    tail.set(xlabel="Percentile", xscale="log", xlim=(100, 0.1))
    tail.set_xticks([50, 10, 1, 0.1], ["50", "90", "99", "99.9"])
    for axes in (timeline, tail):
        axes.axhline(BUDGET_MS, color="black", linestyle="--", linewidth=1)
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


def write_report(shown: Run, runs: list[Run], path: Path) -> None:
    tried = f"<h2>Every run</h2><pre>{html.escape(chr(10).join(map(str, runs)))}</pre>" if runs[1:] else ""
    page = f"""<!doctype html><meta charset="utf-8"><title>Skydew load test</title>
<body style="font-family: system-ui; max-width: 75rem; margin: 2rem auto">
<h1>Load test: {"passed" if shown.passed else "failed"}</h1><pre>{html.escape(str(shown))}</pre>
<img width="100%" alt="Latency over time and by percentile; the dashed line is the budget"
 src="data:image/png;base64,{base64.b64encode(_plot(shown)).decode()}">{tried}
"""
    with replacing(path) as scratch:
        scratch.write_text(page, encoding="utf-8")
