"""A site on a clock that the caller turns, so that a month takes a moment."""

import json
import threading
from collections import deque
from contextlib import ExitStack

from localizer.io.metrics import Metrics
from localizer.io.settings import Settings
from localizer.io.storage.store import Store
from localizer.service.clock import SiteClock
from localizer.service.hooks import Hooks
from localizer.service.site import SiteService
from tests.support.daemon import write_anchors


class Rig:
    """The daemon without its threads and sockets. `retained` is what a broker would hold."""

    congested = False

    def __init__(self, directory, anchors=None, extensions=lambda settings: [], **settings):
        self.directory = directory
        self.steady, self.wall = 1000.0, 1.8e9
        self.retained, self.sent = {}, []
        self.connected = False
        self._extensions = extensions
        self._delivering = threading.Lock()
        self._running = ExitStack()
        self.configure(anchors, **settings)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def configure(self, anchors=None, **settings):
        if anchors:
            write_anchors(self.directory / "anchors.csv", anchors)
            settings["anchors"] = "anchors.csv"
        self.settings = Settings.model_validate(
            {"site": "lab", **settings}, context={"directory": self.directory}
        )

    def start(self):
        self.metrics, self.unconfirmed = Metrics(), deque()
        self.clock = SiteClock(lambda: self.steady, lambda: self.wall)
        self.store = self._running.enter_context(Store(self.settings.state_dir, self.settings.site))
        hooks = Hooks(self._extensions(self.settings), self.metrics)
        self.outboxes = []
        self.site = SiteService(
            self.settings,
            link=self,
            store=self.store,
            hooks=hooks,
            metrics=self.metrics,
            clock=self.clock,
        )
        self._running.callback(self.site.keeper.close, save=False)
        for extension in hooks.extensions:
            extension.start(self.site)
            self._running.callback(extension.close)
            self.outboxes += [extension.outbox] if hasattr(extension, "outbox") else []
        self.site.cycle()
        self.connect()

    def stop(self):
        self.site.keeper.close(save=True)
        self.kill()

    def kill(self):
        self.connected = False
        self._running.close()

    def connect(self):
        self.connected = True
        self.clock.resume()
        self.site.outlet.announce()
        self._settle()

    def disconnect(self):
        self.connected = False
        self.clock.pause()

    def send(self, source, payload, retained=False):
        data = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        self.site.receive([(self.site.topics.ranges(source), data, retained)])

    def wait(self, seconds):
        self.steady += seconds
        self.wall += seconds

    def cycle(self, after=1.0):
        self.wait(after)
        self.site.cycle()
        self._settle()
        self.site.keeper.save_if_due()
        self.site.keeper.wait()

    def run(self, cycles, messages=None, every=1.0):
        """Run some cycles, sending each source's message before each."""
        for _ in range(cycles):
            for source, payload in (messages or {}).items():
                self.send(source, payload)
            self.cycle(every)

    def publish_all(self, messages, *, retain=False):
        for topic, payload in messages if self.connected else ():
            self.sent.append((topic, payload))
            if retain and payload:
                self.retained[topic] = payload
            elif retain:
                self.retained.pop(topic, None)
        return self.connected

    def deliver(self, topic, payload, on_confirmed):
        self.unconfirmed.append((topic, payload, on_confirmed))
        self._flush()

    def _flush(self):
        with self._delivering:
            while self.connected and self.unconfirmed:
                topic, payload, on_confirmed = self.unconfirmed.popleft()
                self.sent.append((topic, payload))
                on_confirmed()

    def _settle(self):
        """Wait until the events are on disk and, if the broker is there, confirmed."""
        for outbox in self.outboxes:
            while True:
                waiting = self.metric("localizer_events_waiting")
                self._flush()
                outbox.wait()
                if waiting == self.metric("localizer_events_waiting"):
                    break
            outbox.wait()  # for the confirmations to be written

    def position(self, node):
        return json.loads(self.retained.get(self.site.topics.position(node), b"{}"))

    def history(self, node):
        wanted = self.site.topics.position(node)
        return [json.loads(payload or b"{}") for topic, payload in self.sent if topic == wanted]

    @property
    def summary(self):
        return json.loads(self.retained[self.site.topics.summary])

    def metric(self, name, **labels):
        return self.metrics.registry.get_sample_value(name, labels) or 0
