"""What is kept of each inference request: metrics, the objective, a line in the log, a trace and the journal's line."""

from dataclasses import dataclass, field
from itertools import product

from skydew.bundle import BUDGET_MS, Size
from skydew.service.board import Board
from skydew.service.monitoring import drift, metrics
from skydew.service.monitoring.journal import RESULTS, Journal
from skydew.service.monitoring.logs import JsonLog
from skydew.service.monitoring.slo import Objective
from skydew.service.monitoring.tracing import Tracer, trace_id_in
from skydew.service.served.model import Remains, ServedModel
from skydew.service.served.routing import ENDPOINTS
from skydew.service.settings import Settings

_CLASSES = {True: "online", False: "bulk"}


@dataclass
class Exchange:
    """What is known of a request so far."""

    request_id: str
    route: str
    headers: dict[bytes, bytes]
    arrived: float
    """When the body's last byte reached this machine, once it has."""
    endpoint: str | None = None
    online: bool = True
    model: ServedModel | None = None
    size: Size | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    """By stage."""
    remains: Remains = field(default_factory=Remains)


class Recorder:
    def __init__(self, settings: Settings, board: Board, log: JsonLog) -> None:
        self._board, self._access_log = board, log if settings.access_log else None
        self.objective, self.tracer = Objective(board, settings.slo_window_seconds), Tracer.from_environment()

        def count(result: str, records: int) -> None:
            metrics.JOURNALLED.add(board, result, value=records)

        self.journal = Journal(settings.journal, settings.max_journal_bytes, count) if settings.journal else None
        for result in RESULTS:
            metrics.JOURNALLED.declare(board, result)
        for endpoint, kind in product(ENDPOINTS.values(), _CLASSES.values()):
            metrics.DURATIONS.declare(board, endpoint, kind)
            for status in ("200", "500", "503"):
                metrics.REQUESTS.declare(board, endpoint, kind, status)

    def count(self, exchange: Exchange, status: int, now: float) -> None:
        if not (endpoint := exchange.endpoint):
            return
        board, model, seconds = self._board, exchange.model, now - exchange.arrived
        # A client's own fault is never eligible.
        eligible = exchange.online and not 400 <= status < 500
        kind = _CLASSES[eligible]
        metrics.REQUESTS.add(board, endpoint, kind, str(status))
        if eligible:
            self.objective.record(endpoint, status == 200 and seconds <= BUDGET_MS / 1000, exchange.size, now)
        if model:
            metrics.MODEL_REQUESTS.add(board, endpoint, model.name, model.manifest.version, str(status))
        if model and exchange.size:
            named = endpoint, model.name, model.manifest.version
            metrics.MODEL_DURATIONS.add(board, *named, kind, exchange.size, value=seconds)
            metrics.DURATIONS.add(board, endpoint, kind, value=seconds)
            for stage, spent in exchange.seconds.items():
                metrics.STAGES.add(board, endpoint, kind, stage, value=spent)
            drift.observe(board, model, exchange.remains.bins)
        if self.journal and exchange.remains.journal:
            self.journal.add(exchange.remains.journal)

    def log(self, exchange: Exchange, status: int, code: str | None, now: float) -> None:
        model, total = exchange.model, now - exchange.arrived
        about = {"request_id": exchange.request_id}
        about |= {"model": model.name, "version": model.manifest.version} if model else {}
        about |= {"size": exchange.size} if exchange.size else {}
        trace = trace_id_in(exchange.headers)
        if self.tracer:
            trace = self.tracer.record(
                exchange.route, exchange.headers, status, exchange.seconds | {"total": total}, about
            )
        if self._access_log:
            fields = {"endpoint": exchange.endpoint, "status": status, "code": code, "ms": round(total * 1000, 2)}
            self._access_log.add("info", "request", about | fields | ({"trace_id": trace} if trace else {}))
