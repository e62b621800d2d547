"""OpenTelemetry traces, set up by its standard variables."""

import logging
import os
import re
import time
from collections.abc import Mapping
from importlib.metadata import entry_points
from importlib.util import find_spec

_log = logging.getLogger(__name__)
_TRACEPARENT = re.compile(rb"(?!ff)[0-9a-f]{2}-(?!0{32})([0-9a-f]{32})-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-.*)?")
_EXPORTERS = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}


def trace_id_in(headers: Mapping[bytes, bytes]) -> str | None:
    found = _TRACEPARENT.fullmatch(headers.get(b"traceparent", b""))
    return found[1].decode() if found else None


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
    """Spans are made after the answer has gone, from the times that were taken anyway."""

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
        """These variables are often set for a whole cluster, so a missing exporter does not stop the service."""
        if not (wanted := _wanted_exporters()):
            return None
        missing = set(wanted) - entry_points(group="opentelemetry_traces_exporter").names
        if missing or not find_spec("opentelemetry.sdk"):
            _log.warning('no traces: %s is not installed; pip install ".[tracing]" brings OTLP over HTTP', wanted)
            return None
        return cls(wanted)

    def record(
        self, route: str, headers: Mapping[bytes, bytes], status: int, spent: dict[str, float], more: dict[str, str]
    ) -> str:
        """`spent` has the stages and their `total`. Returns the trace's id."""
        from opentelemetry import propagate, trace

        carrier = {name.decode("latin-1"): value.decode("latin-1") for name, value in headers.items()}
        end = time.time_ns()
        start = end - int(spent["total"] * 1e9)
        attributes: dict[str, str | int] = {"http.request.method": "POST", "http.route": route}
        attributes |= {"http.response.status_code": status} | {f"skydew.{name}": value for name, value in more.items()}
        parent = propagate.extract(carrier)
        span = self._tracer.start_span(f"POST {route}", parent, trace.SpanKind.SERVER, attributes, start_time=start)
        if status >= 500:
            span.set_status(trace.StatusCode.ERROR)
        for stage, seconds in spent.items() if span.is_recording() else ():
            if stage != "total":
                # A scene's stages are sums over tiles that ran side by side, so they can outlast the request.
                child = self._tracer.start_span(stage, trace.set_span_in_context(span), start_time=start)
                child.end(start := min(end, start + int(seconds * 1e9)))
        span.end(end)
        return f"{span.get_span_context().trace_id:032x}"

    def close(self) -> None:
        self._provider.shutdown()
