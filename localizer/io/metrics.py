"""What Prometheus sees, and the endpoint that serves it beside the health checks."""

import socket
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from socketserver import TCPServer, ThreadingMixIn
from typing import Any, TypeVar
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
    make_wsgi_app,
)

from localizer.base.errors import InputError
from localizer.io.settings.fields import Address

_SECONDS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0, 30.0)

M = TypeVar("M", Counter, Gauge, Histogram)


class Metrics:
    """No metric has a label per node, so their number does not grow with the site."""

    def __init__(self) -> None:
        disable_created_metrics()
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def new(kind: type[M], name: str, text: str, *labels: str, **more: Any) -> M:
            return kind(f"localizer_{name}", text, labels, registry=self.registry, **more)

        self.ranges = new(Counter, "ranges", "Well-formed ranges, as they arrive.")
        self.rejected = new(Counter, "rejected", "Messages and ranges refused.", "reason")
        self.algorithm2 = new(Counter, "algorithm2", "Cycles of Algorithm 2.", "outcome")
        self.shed = new(Counter, "shed", "Ranges given up under overload.")
        self.published = new(Counter, "positions_published", "Position messages sent.")
        self.events = new(Counter, "events", "Zone events made.")
        self.events_waiting = new(Gauge, "events_waiting", "Events that await the broker's word.")
        self.events_dropped = new(Counter, "events_dropped", "Events lost from a full outbox.")
        self.failures = new(Counter, "failures", "Failures that the daemon outlived.", "part")
        self.connected = new(Gauge, "mqtt_connected", "1 while subscribed at the broker.")
        self.connects = new(Counter, "mqtt_connects", "Connections made to the broker.")
        self.cycle = new(Histogram, "cycle_duration_seconds", "A whole cycle.", buckets=_SECONDS)
        self.stage = new(
            Histogram, "stage_duration_seconds", "A stage of a cycle.", "stage", buckets=_SECONDS
        )
        self.interval = new(Gauge, "interval_seconds", "The time that settings give a cycle.")
        self.last_cycle = new(Gauge, "last_cycle_timestamp_seconds", "The last good cycle.")
        self.nodes = new(Gauge, "nodes", "Nodes by status.", "status")
        self.links = new(Gauge, "links", "Pairs of nodes that have ranges.")
        self.residual = new(Gauge, "residual_meters", "Root mean square over the links that fit.")
        self.scale = new(Gauge, "range_scale_ratio", "The radios' learned scale.")
        self.offset = new(Gauge, "range_offset_meters", "The radios' learned offset.")
        self.silent_anchors = new(Gauge, "silent_anchors", "Anchors that are not being heard.")
        self.suspect_anchors = new(Gauge, "suspect_anchors", "Anchors that ranges put elsewhere.")
        self.last_save = new(Gauge, "last_save_timestamp_seconds", "When state was last saved.")
        self.saved_bytes = new(Counter, "state_written_bytes", "State written to disk.")
        self.damaged = new(Gauge, "state_damaged_files", "Damaged files kept in state_dir.")
        for part in ("cycle", "intake", "extension", "save", "reload"):
            self.failures.labels(part)  # from zero, so that `increase` sees the first one


class _Server(ThreadingMixIn, WSGIServer):
    daemon_threads = True

    def server_bind(self) -> None:
        TCPServer.server_bind(self)  # without the reverse look-up, which hangs where DNS is down
        self.server_name, self.server_port = self.socket.getsockname()[:2]
        self.setup_environ()

    def handle_error(self, *_: Any) -> None:
        """A scraper that hangs up is no news."""


class _Server6(_Server):
    address_family = socket.AF_INET6


class _Handler(WSGIRequestHandler):
    timeout = 10

    def log_message(self, *_: Any) -> None:
        """Nor is a scrape."""


@contextmanager
def serve_metrics(
    metrics: Metrics, listen: Address, checks: dict[str, Callable[[], str | None]]
) -> Iterator[Address]:
    """Serve /metrics, and a page for each check, which returns its complaint or None."""
    exposition = make_wsgi_app(metrics.registry)

    def app(environ: dict[str, Any], respond: Callable[..., Any]) -> Iterable[bytes]:
        path = environ["PATH_INFO"]
        if path == "/metrics":
            return exposition(environ, respond)
        if path not in checks:
            status, text = "404 Not Found", f"try /metrics, {', '.join(checks)}"
        elif complaint := checks[path]():
            status, text = "503 Service Unavailable", complaint
        else:
            status, text = "200 OK", "ok"
        respond(status, [("Content-Type", "text/plain; charset=utf-8")])
        return [f"{text}\n".encode()]

    try:
        server = (_Server6 if ":" in listen.host else _Server)(listen, _Handler)
    except OSError as error:
        raise InputError(
            f"cannot serve metrics on {listen}: {error.strerror}. "
            "Give this site its own port in [metrics] listen."
        ) from None
    server.set_app(app)
    threading.Thread(target=server.serve_forever, name="metrics", daemon=True).start()
    with server:
        try:
            yield Address(listen.host, server.server_port)
        finally:
            server.shutdown()
