"""`skydew detect` on a folder of many tiles: its memory, what kills cost, and two Ray nodes."""

import os
import random
import re
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import typer

from skydew.loadtest import payloads
from skydew.loadtest.benchmarks.harness import SKYDEW, run_measured


def _write_archive(folder: Path, count: int, tiles: Path | None) -> Path:
    images = payloads.tiles(tiles)
    for index in range(count):
        path = folder / str(index // 100) / f"{index}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(images[index % len(images)])
    return folder


def _killed(command: tuple[Any, ...], kills: int, seconds: float) -> str:
    """Work that a kill loses shows as the tiles that the next start does not know to be done."""
    rng, kept, started = random.Random(0), [], time.perf_counter()
    for attempt in range(kills + 1):
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
            with suppress(subprocess.TimeoutExpired):
                process.communicate(timeout=rng.uniform(0.4, 1.4) * seconds / kills if attempt < kills else None)
            process.kill()
            kept += re.findall(r"Going on: ([\d,]+)", process.communicate()[1])
    return f"{time.perf_counter() - started:.0f} s in all, going on from {'; '.join(kept)}"


@contextmanager
def _two_nodes() -> Iterator[tuple[Any, Any]]:
    os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "disabled"}
    from ray.cluster_utils import Cluster

    node: dict[str, Any] = {"num_cpus": 1, "node_ip_address": "127.0.0.1"}
    cluster: Any = Cluster(True, head_node_args=node | {"include_dashboard": False})
    try:
        yield cluster, cluster.add_node(**node)
    finally:
        cluster.shutdown()


def main(tiles: Path | None = None, count: int = 10_000, kills: int = 5) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "found.json")
        for size in (count // 10, count):
            command = (*SKYDEW, "detect", _write_archive(Path(scratch, str(size)), size, tiles), "-o", output)
            seconds, megabytes = run_measured(*command)
            print(f"{size:,} tiles: {seconds:.0f} s, {size / seconds:.0f} a second, {megabytes:.0f} MB", flush=True)
        unbroken = output.read_bytes()

        def verdict() -> str:
            found = output.read_bytes()
            output.unlink()
            return "the same output" if found == unbroken else "ANOTHER OUTPUT"

        output.unlink()
        print(f"Killed {kills} times: {_killed(command, kills, seconds)}; {verdict()}", flush=True)
        with _two_nodes() as (cluster, second):
            took = run_measured(*command, "--ray", cluster.address)[0]
            print(f"On two nodes: {took:.0f} s, {seconds / took:.0%} of the rate; {verdict()}", flush=True)
            threading.Timer(took / 2, cluster.remove_node, [second], {"allow_graceful": False}).start()
            took = run_measured(*command, "--ray", cluster.address)[0]
            print(f"With one killed midway: {took:.0f} s, {seconds / took:.0%} of the rate; {verdict()}")


if __name__ == "__main__":
    typer.run(main)
