"""The service's counters and histograms. They live on the board, so any process can report them all."""

from bisect import bisect_left
from typing import NamedTuple

from skydew.service.board import MAX_LABEL, Board

_SECONDS = (0.001, 0.0025, 0.005, 0.0075, 0.01, 0.015, 0.02, 0.025, 0.03, 0.05, 0.1, 0.25, 1, 5, 30, 120)
_MODEL = ("endpoint", "model", "version")


class Series(NamedTuple):
    """A counter, or with `buckets` a histogram. Its first number is the count, or the sum."""

    name: str
    meaning: str
    labels: tuple[str, ...]
    buckets: tuple[float, ...] = ()

    def add(self, board: Board, *labels: str, value: float = 1) -> None:
        counts = board.counts(self.name, *[label[:MAX_LABEL] for label in labels])
        counts[0] += value
        if self.buckets:
            counts[1 + bisect_left(self.buckets, value)] += 1

    def declare(self, board: Board, *labels: str) -> None:
        """From zero, or `rate` would miss its first step."""
        board.counts(self.name, *labels)


REQUESTS = Series("skydew_requests", "Requests.", ("endpoint", "class", "status"))
DURATIONS = Series(
    "skydew_request_duration_seconds", "From the body's last byte to a 2xx answer.", ("endpoint", "class"), _SECONDS
)
STAGES = Series(
    "skydew_stage_duration_seconds",
    "Time in queue, decode, infer and encode, summed over a request's tiles.",
    ("endpoint", "class", "stage"),
    _SECONDS,
)
MODEL_REQUESTS = Series("skydew_model_requests", "Requests, by model.", (*_MODEL, "status"))
MODEL_DURATIONS = Series(
    "skydew_model_duration_seconds", "Of 2xx answers, by model and size.", (*_MODEL, "class", "size"), _SECONDS
)
SHADOWS = Series("skydew_shadow_requests", "Compared, skipped or failed.", (*_MODEL, "result"))
AGREEMENT = Series("skydew_shadow_agreement", "With the live model.", _MODEL, (0.25, 0.5, 0.75, 0.9, 0.99))
RELOADS = Series("skydew_model_reloads", "Changed bundles.", ("task", "result"))
RESTARTS = Series("skydew_process_restarts", "Processes that ended, stopped or hung.", ("role",))
JOURNALLED = Series("skydew_journal_records", "Searches and events: written, or dropped and why.", ("result",))
ALL = (REQUESTS, DURATIONS, STAGES, MODEL_REQUESTS, MODEL_DURATIONS, SHADOWS, AGREEMENT, RELOADS, RESTARTS, JOURNALLED)
