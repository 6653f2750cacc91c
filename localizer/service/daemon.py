"""The running daemon: its threads, and the watch that is kept on them."""

import logging
import queue
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress

from localizer.base.jit import has_cache, on_compile
from localizer.engine.warmup import warm_up
from localizer.extensions.interface import Extension
from localizer.io.metrics import Metrics, serve_metrics
from localizer.io.mqtt.connection import Connection
from localizer.io.mqtt.packets import Message
from localizer.io.mqtt.session import configure_client
from localizer.io.mqtt.topics import Topics
from localizer.io.settings import Settings
from localizer.io.settings.fields import Address
from localizer.io.storage.store import Store
from localizer.service import systemd
from localizer.service.clock import SiteClock
from localizer.service.engine import build_engine, load_anchors
from localizer.service.extensions import build_extensions
from localizer.service.hooks import Hooks
from localizer.service.loop import CycleLoop
from localizer.service.readback import read_back
from localizer.service.site import SiteService

log = logging.getLogger(__name__)

STUCK_S = 300.0  # far beyond the cold start of the largest site
STOP_S = 20.0
LEASE_S = 4.0  # site time stops this soon after the broker does, long before that is certain
CAUGHT_UP_S, BEHIND_S, HOPELESSLY_BEHIND_S = 0.5, 2.0, 6.0


class DaemonError(RuntimeError):
    """The daemon can no longer do its job, and should be started afresh."""


class Daemon:
    """`run` blocks until `stop`. Any thread or signal handler may call `stop` and `reload`."""

    def __init__(
        self,
        settings: Settings,
        extensions: Sequence[Extension] | None = None,
        *,
        after_compile: Callable[[], None] = lambda: None,
    ) -> None:
        self.metrics = Metrics()
        self.metrics_address: Address | None = None
        self.running = False  # start-up is over, so there is something to save
        self.online = False
        self._settings = settings
        self._topics = Topics(settings.site)
        self._client_id = settings.mqtt.client_id or f"localizer-{settings.site}"
        self._clock = SiteClock()
        self._stop: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._hooks = Hooks(
            build_extensions(settings) if extensions is None else extensions, self.metrics
        )
        self._reload_wanted = False
        self._catching_up = False
        self._compiled = False
        self._after_compile = after_compile

    def stop(self) -> None:
        self._stop.put(None)

    def reload(self) -> None:
        """Have the anchors file read again."""
        if self.running:
            self._loop.submit(self._site.reload_anchors)
        else:
            self._reload_wanted = True

    def run(self) -> None:
        """Raise InputError if the daemon cannot start, and DaemonError if it cannot go on."""
        with ExitStack() as stack:
            self._start(stack)
            try:
                self._watch()
            finally:
                self._shut_down()

    def _start(self, stack: ExitStack) -> None:
        settings = self._settings
        # What can be refused is refused before the wait for the kernels.
        build_engine(settings, load_anchors(settings))
        configure_client(settings.mqtt)
        store = stack.enter_context(Store(settings.state_dir, settings.site))
        checks = {"/healthz": self._ailment, "/readyz": self._unreadiness}
        self.metrics_address = stack.enter_context(
            serve_metrics(self.metrics, settings.metrics.listen, checks)
        )
        self.metrics.interval.set(settings.interval)
        on_compile(self._note_compile)
        warm_up()
        if self._compiled and has_cache():
            self._after_compile()
        log.info("Metrics are at http://%s/metrics", self.metrics_address)

        rescues = ThreadPoolExecutor(1, "rescue")
        stack.callback(rescues.shutdown, wait=False, cancel_futures=True)
        self._connection = Connection(
            settings.mqtt,
            client_id=self._client_id,
            subscriptions=[self._topics.all_ranges, *self._hooks.subscriptions],
            will=(self._topics.status, b"offline"),
            on_messages=self._on_messages,
            on_connect=self._on_connect,
            on_disconnect=self._on_disconnect,
            on_heard=lambda: self._clock.resume(LEASE_S),
        )
        stack.callback(self._connection.close)
        self._site = SiteService(
            settings,
            link=self._connection,
            store=store,
            hooks=self._hooks,
            metrics=self.metrics,
            clock=self._clock,
            executor=rescues,
        )
        for extension in self._hooks.extensions:
            extension.start(self._site)
            stack.callback(extension.close)
        self._loop = CycleLoop(self._site, settings.interval, self.metrics)
        self._loop.start()
        self._connection.start()
        self.running = True
        if self._reload_wanted:
            self.reload()
        systemd.notify("READY=1")

    def _note_compile(self) -> None:
        self._compiled = True
        log.info("Compiling the solver. Only the first start has to.")

    def _watch(self) -> None:
        while not (ailment := self._ailment()):
            systemd.notify("WATCHDOG=1")
            with suppress(queue.Empty):
                return self._stop.get(timeout=1.0)
        raise DaemonError(ailment)

    def _shut_down(self) -> None:
        systemd.notify("STOPPING=1")
        try:
            self._site.keeper.close(save=self._loop.stop(STOP_S))
        finally:  # a clean disconnect cancels the last will, so this must be said
            self.online = False
            self._connection.publish_all([(self._topics.status, b"offline")], retain=True)
            self._connection.flush(timeout=2.0)
        log.info("Stopped.")

    def _ailment(self) -> str | None:
        if self.running:
            for name, part in (("cycle", self._loop), ("intake", self._connection)):
                if not part.alive:
                    return f"the {name} thread has ended"
                if time.monotonic() - part.progressed > STUCK_S:
                    return f"the {name} thread has been stuck for {STUCK_S:.0f} s"
        return None

    def _unreadiness(self) -> str | None:
        if not self.running:
            return "starting"
        if not (self.online and self._connection.connected):
            return "not connected to the broker"
        return "cycles are failing" if self._loop.failures else self._ailment()

    def _on_messages(self, messages: list[Message]) -> None:
        behind = self._connection.behind_s
        if behind > HOPELESSLY_BEHIND_S:  # a new session is the only way to drop the broker's queue
            raise ConnectionError("its backlog of ranges is too long to catch up with")
        self._catching_up = behind > (CAUGHT_UP_S if self._catching_up else BEHIND_S)
        if self._catching_up:
            self._site.discard(messages)
        else:
            self._site.receive(messages)

    def _on_connect(self) -> None:
        self._clock.resume(LEASE_S)
        self.metrics.connected.set(1)
        self.metrics.connects.inc()
        self._loop.submit(self._announce)

    def _on_disconnect(self) -> None:
        self.online = False
        self._clock.pause()
        self.metrics.connected.set(0)

    def _announce(self) -> None:
        self._site.outlet.announce()
        self.online = True
        log.info("Site %r is online at %s.", self._settings.site, self._settings.mqtt.address)
        threading.Thread(target=self._sweep, name="sweep", daemon=True).start()

    def _sweep(self) -> None:
        """Clear retained positions that a crash or a lost state directory left behind."""
        self._connection.flush()
        client_id = f"{self._client_id}-sweep"
        if (retained := read_back(self._settings.mqtt, client_id, self._topics)) is not None:
            self._loop.submit(lambda: self._site.outlet.ledger.clear_strangers(retained))
