"""The detector's trainer on the default detector's data: its start, its memory, and its speed beside a busy process.

DATA holds the sets that `detector-isaid-base.toml` names. Both commands run the recipe with the largest crops.
"""

import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import typer

from benchmarks.harness import SKYDEW
from skydew.bundle import default_folder

_RECIPE = default_folder().parent / "recipes" / "detector-isaid-standard-3.toml"
_POLL_SECONDS = 0.02
_STEPS_IN_A_TURN = 4

app = typer.Typer(help=__doc__)


@contextmanager
def _running(*command: object) -> Iterator[psutil.Popen]:
    process = psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL)
    try:
        yield process
    finally:
        with suppress(psutil.NoSuchProcess):
            process.kill()
        process.wait()


@contextmanager
def _training(data: Path, steps: int, save_every: int) -> Iterator[tuple[psutil.Popen, Path]]:
    """Start `skydew train`, and give its process and the checkpoint that it keeps rewriting."""
    with tempfile.TemporaryDirectory() as folder:
        changes = [f"data.root={data}", "start_from=default", f"output={folder}"]
        changes += [f"training.steps={steps}", f"training.save_every={save_every}"]
        with _running(*SKYDEW, "train", _RECIPE, *(f"--set={change}" for change in changes)) as process:
            yield process, Path(folder, "last.pt")


def _wait_for_save(process: psutil.Popen, checkpoint: Path) -> float:
    """Wait until the checkpoint is written anew, and return the seconds that it took."""

    def written() -> int | None:
        return checkpoint.stat().st_mtime_ns if checkpoint.exists() else None

    start, before = time.perf_counter(), written()
    while written() == before:
        if process.poll() is not None:
            raise RuntimeError("training ended early")
        time.sleep(_POLL_SECONDS)
    return time.perf_counter() - start


@app.command()
def start(data: Path, steps: int = 10) -> None:
    """The time to the first saved step, and the peak memory of a short run with its validation."""
    with _training(data, steps, save_every=1) as (process, checkpoint):
        seconds = _wait_for_save(process, checkpoint)
        used = process.cpu_times()
        print(f"First step saved after {used.user + used.system:.0f} s of CPU, and {seconds:.0f} s", flush=True)
        _, status, usage = os.wait4(process.pid, 0)
    if status != os.EX_OK:
        raise RuntimeError("training failed")
    print(f"Peak memory, validation included: {usage.ru_maxrss * 1024 / 1e9:.2f} GB")


@app.command()
def busy(data: Path, rounds: int = 3) -> None:
    """A step's time alone and beside one busy process, in turns. It needs an idle machine."""
    alone = beside = 0.0
    with _training(data, steps=1000, save_every=_STEPS_IN_A_TURN) as run:
        _wait_for_save(*run)
        for _ in range(rounds):
            alone += _wait_for_save(*run)
            with _running(sys.executable, "-c", "while True: pass"):
                beside += _wait_for_save(*run)
    steps = rounds * _STEPS_IN_A_TURN
    print(f"A step takes {alone / steps:.2f} s alone, and {beside / steps:.2f} s beside a busy process:", end=" ")
    print(f"{beside / alone:.1f} times as long")


if __name__ == "__main__":
    app()
