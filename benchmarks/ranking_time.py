"""The CPU time of a ranking of 500, from bytes to bytes, in turns with another checkout such as an earlier release."""

import json
import os
import statistics
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

_PAUSES = {"in a loop": 0.0, "after 25 ms": 0.025}
# For each pause that it reads, it prints the times of ten different rankings. It uses only what every release has.
_TIMER = """
import gc, sys, time, msgspec
from skydew import Ranker
from skydew.ranking.sample import sample_search

ranker = Ranker.load()
bodies = [msgspec.json.encode(sample_search(int(sys.argv[1]), seed)) for seed in range(10)]
ranker.rank(bodies[0])
gc.freeze()
for pause in map(float, sys.stdin):
    times = []
    for body in bodies:
        time.sleep(pause)
        started = time.thread_time()
        msgspec.json.encode(ranker.rank(body))
        times.append(time.thread_time() - started)
    print(times, flush=True)
"""


def _timer(checkout: Path, offers: int) -> subprocess.Popen[str]:
    environment = os.environ | {"PYTHONPATH": str(checkout.absolute())}
    command = sys.executable, "-P", "-c", _TIMER, str(offers)
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment, text=True)


def main(
    other: Annotated[Path, typer.Argument(help="The other checkout.")], rounds: int = 20, offers: int = 500
) -> None:
    seconds: dict[tuple[str, str], list[float]] = defaultdict(list)
    with ExitStack() as stack:
        checkouts = {"other": other, "this": Path(__file__).parents[1]}
        timers = {name: stack.enter_context(_timer(path, offers)) for name, path in checkouts.items()}
        for _ in range(rounds):
            for case, pause in _PAUSES.items():
                for name, timer in timers.items():
                    assert timer.stdin
                    assert timer.stdout
                    print(pause, file=timer.stdin, flush=True)
                    seconds[case, name] += json.loads(timer.stdout.readline())
    for case in _PAUSES:
        theirs, ours = (1000 * statistics.median(seconds[case, name]) for name in checkouts)
        print(f"{case}: {theirs:.2f} ms in the other, {ours:.2f} ms in this, which is {ours / theirs:.2f} of it")


if __name__ == "__main__":
    typer.run(main)
