"""Running the Locust file headless, once or in search of the highest rate."""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import urlsplit

from skydew.errors import InvalidValueError, SkydewError
from skydew.loadtest.results import FEWEST, Run, read_samples
from skydew.loadtest.scenarios import LoadPlan

LOCUST_FILE = Path(__file__).with_name("locustfile.py")
_MOST_RUNS, _CLOSE_ENOUGH, _LOWEST_FACTOR = 12, 1.15, 1 / 8


def run(url: str, plan: LoadPlan, tiles: Path | None = None, give_up: bool = False) -> Run:
    """Send a plan's load. With `give_up`, the run ends once it cannot pass.

    Locust gets a process of its own, because it patches the standard library.
    """
    if not find_spec("locust"):
        raise ModuleNotFoundError(name="locust")
    if urlsplit(url).scheme not in ("http", "https"):
        raise InvalidValueError(f"{url} is not an address such as http://127.0.0.1:8000")
    if tiles and not tiles.is_dir():
        raise InvalidValueError(f"{tiles} is not a folder of images")
    with tempfile.TemporaryDirectory() as scratch:
        samples = Path(scratch, "samples.json")
        options = {"locustfile": LOCUST_FILE, "host": url, "users": 1, "samples": samples, "tiles": tiles or ""}
        options |= {name.replace("_", "-"): value for name, value in vars(plan).items()}
        command = [sys.executable, "-m", "locust", "--headless", "--only-summary", "--loglevel=ERROR"]
        command += [f"--{name}={value}" for name, value in options.items()]
        command += ["--give-up"] if give_up else []
        finished = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8", errors="replace", check=False
        )
        if not samples.exists() or "Traceback" in finished.stderr:
            raise SkydewError(f"Locust failed:\n{finished.stderr[-2000:]}")
        return Run(plan, read_samples(samples))


def best(runs: list[Run]) -> Run | None:
    """Find the passing run with the highest rate."""
    return max((each for each in runs if each.passed), key=lambda each: each.goodput, default=None)


def find_highest_rate(url: str, plan: LoadPlan, tiles: Path | None, show: Callable[[Run], object]) -> list[Run]:
    """Double or halve the plan's rates until the verdict turns, then bisect."""
    runs, holding, failing, factor = [], 0.0, 0.0, 1.0
    for _ in range(_MOST_RUNS):
        scaled = plan.scaled(factor)
        rarest = min((rate for rate in (scaled.tile_rate, scaled.rank_rate) if rate), default=1)
        runs.append(run(url, replace(scaled, seconds=max(plan.seconds, round(1.4 * FEWEST / rarest))), tiles))
        show(runs[-1])
        holding, failing = (factor, failing) if runs[-1].passed else (holding, factor)
        factor = (holding * failing) ** 0.5 or holding * 2 or failing / 2
        down = not any(sample.status for sample in runs[-1].samples)
        if down or factor < _LOWEST_FACTOR or 0 < failing <= holding * _CLOSE_ENOUGH:
            break
    return runs
