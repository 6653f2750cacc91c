"""One site, from messages in to messages out. It starts no loop, and its clock is given."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from contextlib import contextmanager
from math import isfinite

from localizer.base.arrays import Floats
from localizer.base.errors import InputError
from localizer.engine.localizer import Localizer
from localizer.engine.solution import Solution
from localizer.io.metrics import Metrics
from localizer.io.mqtt.packets import Message
from localizer.io.mqtt.topics import Topics
from localizer.io.settings import Settings
from localizer.io.storage.keeper import Keeper
from localizer.io.storage.store import State, StateHeader, Store
from localizer.service.clock import SiteClock
from localizer.service.engine import build_engine, load_anchors
from localizer.service.hooks import Hooks
from localizer.service.intake import Intake
from localizer.service.outlet import Link, Outlet

log = logging.getLogger(__name__)


class SiteService:
    """`receive` and `discard` belong to the connection's thread, the rest to the cycle's.

    It is also the `Host` that extensions see.
    """

    def __init__(
        self,
        settings: Settings,
        *,
        link: Link,
        store: Store,
        hooks: Hooks,
        metrics: Metrics,
        clock: SiteClock,
        executor: Executor | None = None,
    ) -> None:
        self.topics = Topics(settings.site)
        self.metrics = metrics
        self.warnings: Sequence[str] = ()
        self.intake = Intake(clock, metrics, settings.limits.queue, hooks.rewrite_id)
        self.outlet = Outlet(link, self.topics, hooks, metrics)
        self.keeper = Keeper(store, self.snapshot, metrics, clock.steady)
        self.solution: Solution | None = None
        self._settings = settings
        self._link = link
        self._hooks = hooks
        self._clock = clock
        self._executor = executor
        self._range_prefix = self.topics.ranges("")
        self._dropped: Counter[str] = Counter()
        self._algorithm2: Counter[str] = Counter()
        self._anchors = load_anchors(settings)
        self.engine = self._new_engine()  # first, so that bad settings are not blamed on the state
        if restored := store.load(self._restore):
            self.engine = restored
        for reason in ("too_many_nodes", "too_many_links"):
            metrics.rejected.labels(reason)  # from zero, so that an alert sees the first one
        metrics.damaged.set_function(store.count_damaged)
        hooks.on_anchors(self._anchors)

    def receive(self, messages: Sequence[Message]) -> None:
        prefix, parse = self._range_prefix, self.intake.parser.parse
        start = len(prefix)
        for topic, payload, retained in messages:
            try:
                if topic.startswith(prefix):
                    parse(topic[start:], payload, retained)
                elif payload is None:
                    self.reject("too_large")
                else:
                    self._hooks.on_message(topic, payload, retained)
            except Exception:
                self.metrics.failures.labels("intake").inc()
                log.exception("A message could not be handled, and is dropped.")
        self.intake.commit()

    def discard(self, messages: Sequence[Message]) -> None:
        """Give up range messages unread, to catch up with the present."""
        prefix = self._range_prefix
        payloads = [data for topic, data, _ in messages if data and topic.startswith(prefix)]
        self.intake.skip(sum(data.count(b'"target"') for data in payloads))
        self.receive([m for m in messages if not (m[1] and m[0].startswith(prefix))])

    def cycle(self) -> None:
        """Take the new ranges, solve, and publish."""
        began, revision = time.perf_counter(), self.engine.revision
        with self._timed("intake"):
            if len(self.intake):
                new = self.intake.drain()
                self.keeper.links_changed = True
                self.engine.add_log(new)
            self.warnings = self.intake.warnings()
        t = max(self._clock.now(), self.solution.t) if self.solution else self._clock.now()
        self.solution = solution = self.engine.step(t)
        now = self._clock.wall()
        self.keeper.nodes_changed |= self.engine.revision != revision
        with self._timed("extensions"):
            forced = self._hooks.after_cycle(solution, now)
        with self._timed("publish"):
            self.keeper.status_changed |= self.outlet.report(solution, now, forced) or bool(forced)
            self.outlet.summarize(solution, now, self._clock.steady(), self.warnings)
        self._count(solution)
        self.metrics.cycle.observe(time.perf_counter() - began)
        self.metrics.last_cycle.set(now)

    def reload_anchors(self) -> None:
        """Read the anchors file again. If it cannot be used, the old anchors stay."""
        try:
            if (anchors := load_anchors(self._settings)) is None:
                raise InputError("the settings name no anchors file; add one and restart")
            if self._anchors and anchors.dim != self._anchors.dim:
                raise InputError(f"the file is now {anchors.dim}-D, which takes a restart")
            self.engine.set_anchors(anchors.positions, anchors.sigmas)
        except ValueError as error:
            self.metrics.failures.labels("reload").inc()
            log.error("The anchors stay as they were: %s", error)
            return
        self._anchors = anchors
        self._hooks.on_anchors(anchors)
        self.keeper.nodes_changed = True
        log.info("Read %d anchors from %s.", len(anchors.positions), self._settings.anchors)

    @property
    def connected(self) -> bool:
        return self._link.connected

    def publish(self, topic: str, payload: bytes | str, *, retain: bool = False) -> bool:
        data = payload.encode() if isinstance(payload, str) else payload
        return self._link.publish_all([(topic, data)], retain=retain)

    def deliver(self, topic: str, payload: bytes, on_confirmed: Callable[[], None]) -> None:
        self._link.deliver(topic, payload, on_confirmed)

    def ages(self, times: Floats) -> Floats:
        return self._clock.ages(times)

    def add_range(self, source: str, entry: dict[str, object]) -> None:
        self.intake.parser.add(source, [entry])

    def reject(self, reason: str) -> None:
        self.intake.reject(reason)

    def _new_engine(self) -> Localizer:
        return build_engine(self._settings, self._anchors, self._executor)

    def _restore(self, state: State) -> Localizer:
        engine = self._new_engine()
        engine.restore(dict(state.arrays))
        self._clock.restore(engine.t if isfinite(engine.t) else 0.0, state.header.clock)
        self._dropped, self._algorithm2 = Counter(engine.dropped), Counter()
        self.outlet.ledger.restore(state.header.published)
        self._hooks.restore(state.header.extensions)
        log.info("Restored %d placed nodes.", len(state.header.published))
        return engine

    def snapshot(self) -> State:
        header = StateHeader(
            published=self.outlet.ledger.saved(),
            extensions=self._hooks.save(),
            clock=self._clock.history(),
        )
        # Copied here, since extensions go on changing their state while it is written.
        return State(
            StateHeader.model_validate_json(header.model_dump_json()), self.engine.snapshot()
        )

    def _count(self, solution: Solution) -> None:
        if solution.failure:
            self.metrics.failures.labels("cycle").inc()
            log.error("The resting nodes stay where they were: %s", solution.failure)
        for stage, seconds in solution.stage_seconds.items():
            self.metrics.stage.labels(stage).observe(seconds)
        dropped = Counter(self.engine.dropped)
        for reason, count in (dropped - self._dropped).items():
            self.metrics.rejected.labels(reason).inc(count)
        cycles = Counter(solution.algorithm2)
        for outcome, count in (cycles - self._algorithm2).items():
            self.metrics.algorithm2.labels(outcome).inc(count)
        self._dropped, self._algorithm2 = dropped, cycles

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        self.metrics.stage.labels(stage).observe(time.perf_counter() - began)
