"""The CPU time of a ranking of 500 after a pause, from bytes to bytes, in turns with another checkout.

The other may be an earlier release. The searches are synthetic.
"""

import os
import statistics
import subprocess
import sys
from collections.abc import Callable
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec
import typer

from skydew.ranking.sample import sample_search

_SEARCHES = 8
# It prints the time of each request that it reads. It uses only what every release has.
_TIMER = """
import gc, sys, time, msgspec
from skydew import Ranker
from skydew.allocator import reuse_blocks_up_to

reuse_blocks_up_to(32 << 20)
ranker = Ranker.load()
gc.freeze()
for body in sys.stdin.buffer:
    time.sleep(0.025)
    started = time.thread_time()
    msgspec.json.encode(ranker.rank(body))
    print(time.thread_time() - started, flush=True)
"""


def _unchanged(offer: dict[str, Any]) -> None:
    """Leave an offer as the load generator sends it."""


def _with_two_carriers(offer: dict[str, Any]) -> None:
    """Give a connection a second carrier. The list is then not aligned."""
    for leg in (offer["outbound"], offer["inbound"]):
        if leg["stops"]:
            leg["carrier"] = [leg["carrier"], "OZ"]


def _with_text_price(offer: dict[str, Any]) -> None:
    offer["price"] = f"{offer['price']:.2f}"


def _with_return_in_utc(offer: dict[str, Any]) -> None:
    leg = offer["inbound"]
    leg["departure"] = datetime.fromisoformat(leg["departure"]).replace(tzinfo=UTC).isoformat()


_CASES = {
    "the load generator's": _unchanged,
    "lists of carriers": _with_two_carriers,
    "prices as text": _with_text_price,
    "returns with offsets": _with_return_in_utc,
}


def _body(offers: int, seed: int, change: Callable[[dict[str, Any]], None]) -> bytes:
    search = sample_search(offers, seed)
    for offer in search["candidates"]:
        change(offer)
    return msgspec.json.encode(search)


def _timer(checkout: Path) -> subprocess.Popen[bytes]:
    environment = os.environ | {"PYTHONPATH": str(checkout.absolute())}
    command = sys.executable, "-P", "-c", _TIMER
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment)


def _milliseconds(timer: subprocess.Popen[bytes], body: bytes) -> float:
    assert timer.stdin
    assert timer.stdout
    timer.stdin.write(body + b"\n")
    timer.stdin.flush()
    return 1000 * float(timer.stdout.readline())


def main(
    other: Annotated[Path, typer.Argument(help="The other checkout.")], rounds: int = 12, offers: int = 500
) -> None:
    # The cores of a virtual machine can differ in speed, so both checkouts get the same one.
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with ExitStack() as stack:
        timers = [stack.enter_context(_timer(checkout)) for checkout in (other, Path(__file__).parents[1])]
        for case, change in _CASES.items():
            bodies = [_body(offers, seed, change) for seed in range(_SEARCHES)]
            pairs = [[_milliseconds(timer, body) for timer in timers] for body in bodies * (1 + rounds)]
            # The first round warms up.
            theirs, ours = map(statistics.median, zip(*pairs[_SEARCHES:], strict=True))
            print(f"{case}: {theirs:.2f} ms in the other, {ours:.2f} ms in this, which is {ours / theirs:.2f} of it")


if __name__ == "__main__":
    typer.run(main)
