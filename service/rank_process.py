"""A process that ranks for the service: pickled tasks on standard input, and answers on standard output."""

import pickle
import signal
import sys
import traceback
from typing import NamedTuple

import msgspec

from skydew.allocator import reuse_blocks_up_to, shorten_collections
from skydew.bundle import Bundle
from skydew.errors import SkydewError
from skydew.ranking.ranker import Ranker
from skydew.ranking.request import RankRequest, parse
from skydew.service.priority import SMALL_WORK, lower_priority
from skydew.stages import Stages

# The one in service, and the one that is replacing it.
_KEPT_MODELS = 2


class Task(NamedTuple):
    model: int
    body: bytes
    max_candidates: int
    bundle: Bundle | None = None


class TooMany(NamedTuple):
    candidates: int


class Ranking(NamedTuple):
    json: bytes
    seconds: dict[str, float]
    """By stage."""


def rank(ranker: Ranker, task: Task) -> Ranking | TooMany:
    stages = Stages()
    stages.start()
    request = parse(task.body, RankRequest)
    if len(request.candidates) > task.max_candidates:
        return TooMany(len(request.candidates))
    return Ranking(msgspec.json.encode(ranker.order(request, stages)), stages.seconds)


def _answer(rankers: dict[int, Ranker], task: Task) -> Ranking | TooMany | Exception | None:
    """None asks for the task again, with its bundle."""
    try:
        if task.bundle:
            rankers[task.model] = Ranker(task.bundle)
            if len(rankers) > _KEPT_MODELS:
                del rankers[next(iter(rankers))]
            shorten_collections()
        return rank(rankers[task.model], task) if task.model in rankers else None
    except SkydewError as error:
        return error
    except Exception:  # As text, because not every exception can be pickled.
        return RuntimeError(traceback.format_exc())


def main() -> None:
    # A signal to the whole service must not cut its draining short. This ends when its input does.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    lower_priority(SMALL_WORK)
    reuse_blocks_up_to(8 << 20)
    rankers: dict[int, Ranker] = {}
    try:
        while True:
            sys.stdout.buffer.write(pickle.dumps(_answer(rankers, pickle.load(sys.stdin.buffer))))
            sys.stdout.buffer.flush()
    except (EOFError, pickle.UnpicklingError, BrokenPipeError):
        return
