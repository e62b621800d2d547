"""OpenTelemetry traces, set up by its standard variables."""

import logging
import os
import re
import time
from collections.abc import Mapping
from importlib.metadata import entry_points
from importlib.util import find_spec

from skydew.service.result import Result

_log = logging.getLogger(__name__)
_TRACEPARENT = re.compile(rb"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-.*)?")
_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


def trace_id_in(headers: Mapping[bytes, bytes]) -> str | None:
    """Find the id of the caller's trace, without OpenTelemetry."""
    found = _TRACEPARENT.fullmatch(headers.get(b"traceparent", b""))
    return found[1].decode() if found else None


def drop_missing_propagators() -> None:
    """Take what is not installed out of OTEL_PROPAGATORS. FastAPI imports OpenTelemetry, which would raise."""
    named = os.environ.get("OTEL_PROPAGATORS", "").replace(",", " ").split()
    installed = {"none", *entry_points(group="opentelemetry_propagator").names}
    kept = [name.lower() for name in named if name.lower() in installed]
    if len(kept) < len(named):
        missing = ", ".join(name for name in named if name.lower() not in installed)
        _log.warning("OTEL_PROPAGATORS names %s, which is not installed and is ignored", missing)
    os.environ.pop("OTEL_PROPAGATORS", None)
    if kept:
        os.environ["OTEL_PROPAGATORS"] = ",".join(kept)


def _otlp_setting(name: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")


def _wanted_exporters() -> list[str]:
    named = os.environ.get("OTEL_TRACES_EXPORTER") or ("otlp" if _otlp_setting("ENDPOINT") else "none")
    if os.environ.get("OTEL_SDK_DISABLED", "").lower() == "true":
        return []
    protocol = _otlp_setting("PROTOCOL") or "http/protobuf"
    names = [name for name in named.lower().replace(",", " ").split() if name != "none"]
    return [_EXPORTERS.get(protocol, protocol) if name == "otlp" else name for name in names]


class Tracer:
    """Makes a request's spans after its answer has gone, from the times that were taken anyway."""

    def __init__(self, exporters: list[str]) -> None:
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        resource = Resource.create()
        if str(resource.attributes["service.name"]).startswith("unknown_service"):
            resource = Resource.create({"service.name": "skydew"})
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        for name in exporters:
            exporter = entry_points(group="opentelemetry_traces_exporter")[name].load()
            self._provider.add_span_processor(BatchSpanProcessor(exporter()))
        self._tracer = self._provider.get_tracer("skydew")

    @classmethod
    def from_environment(cls) -> "Tracer | None":
        """Make a tracer if the variables ask for one. They are often set for a whole cluster, so a fault only warns."""
        if not (wanted := _wanted_exporters()):
            return None
        missing = set(wanted) - entry_points(group="opentelemetry_traces_exporter").names
        if missing or not find_spec("opentelemetry.sdk"):
            _log.warning('no traces: %s is not installed; pip install ".[tracing]" brings OTLP over HTTP', wanted)
            return None
        try:
            return cls(wanted)
        except Exception as error:  # Each exporter and setting has errors of its own.
            _log.warning("no traces: %r", error)
            return None

    def record(
        self, route: str, headers: Mapping[bytes, bytes], result: Result, seconds: float, about: dict[str, str]
    ) -> str:
        """Make the spans of a request that has just ended, and return the trace's id."""
        from opentelemetry import propagate, trace

        parent = propagate.extract({name.decode("latin-1"): value.decode("latin-1") for name, value in headers.items()})
        attributes: dict[str, str | int] = {
            "http.request.method": "POST",
            "http.route": route,
            "http.response.status_code": result.status,
            **{f"skydew.{name}": value for name, value in about.items()},
        }
        end = time.time_ns()
        start = end - int(seconds * 1e9)
        span = self._tracer.start_span(f"POST {route}", parent, trace.SpanKind.SERVER, attributes, start_time=start)
        if result.status >= 500:
            span.set_status(trace.StatusCode.ERROR)
        for stage, spent in result.seconds.items() if span.is_recording() else ():
            child = self._tracer.start_span(stage, trace.set_span_in_context(span), start_time=start)
            # A scene's stages are sums over tiles that ran side by side, so they can outlast the request.
            start = min(end, start + int(spent * 1e9))
            child.end(start)
        span.end(end)
        return f"{span.get_span_context().trace_id:032x}"

    def close(self) -> None:
        self._provider.shutdown()
