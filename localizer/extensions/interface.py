"""How optional features plug into the daemon."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Protocol

from pydantic import JsonValue

if TYPE_CHECKING:
    from localizer.base.arrays import Floats
    from localizer.engine.solution import Solution
    from localizer.io.files import Anchors
    from localizer.io.metrics import Metrics
    from localizer.io.mqtt.topics import Topics


class RangeSink(Protocol):
    """Where an extension hands the ranges that it hears: to the daemon, or to a recording."""

    def add_range(self, source: str, entry: dict[str, object]) -> None:
        """Take an entry as in a range message, checked like any other. For `on_message` only."""

    def reject(self, reason: str) -> None:
        """Count a dropped message. The reason is a metric label: use few, and no user's text."""


class Host(RangeSink, Protocol):
    """What the daemon does for an extension."""

    topics: "Topics"
    metrics: "Metrics"
    warnings: Sequence[str]  # about the senders, besides those of a solution's diagnostics

    @property
    def connected(self) -> bool:
        """Whether the broker is there."""

    def publish(self, topic: str, payload: bytes | str, *, retain: bool = False) -> bool:
        """Send a message from any thread, without waiting. False means that it was not sent.

        `on_connect` follows any such loss, so that is where retained messages are sent again.
        """

    def deliver(self, topic: str, payload: bytes, on_confirmed: Callable[[], None]) -> None:
        """Send a message at QoS 1 from any thread, over as many reconnections as it takes.

        `on_confirmed` is called on the connection's thread, in the order of sending.
        """

    def ages(self, times: "Floats") -> "Floats":
        """Return how long ago these times of a solution were, outages included. Any thread."""


class Extension:
    """Override what you need.

    The daemon calls `restore`, `on_anchors` and `start`, runs one cycle, and then connects.
    `rewrite_id` and `on_message` run on the connection's thread. The other hooks never overlap,
    and hold up the cycle while they run. An exception from `start` stops the daemon; one from a
    later hook is logged and counted, and the daemon goes on.
    """

    name = ""  # the key of its saved state, so it never changes
    subscriptions: Sequence[str] = ()  # topic filters

    def restore(self, state: JsonValue) -> None:
        """Take back what `save` returned in an earlier run. Not called if there was none."""

    def on_anchors(self, anchors: "Anchors | None") -> None:
        """The anchors file was read: at the start (None if there is no file), or again."""

    def start(self, host: Host) -> None:
        """Open listeners and start threads."""

    def rewrite_id(self, node_id: str) -> str:
        """Return the id to use for one that arrived. It must leave its own results unchanged."""
        return node_id

    def on_message(self, topic: str, payload: bytes, retained: bool) -> None:
        """A message came on one of `subscriptions`."""

    def on_connect(self) -> None:
        """The broker is there, perhaps empty: send retained messages again."""

    def after_cycle(self, solution: "Solution", now: float) -> Iterable[str]:
        """See a cycle's result and Unix time, before positions go out.

        Return the ids whose position must be published even if it has not moved. That also
        has the state saved soon.
        """
        return ()

    def position_fields(self, solution: "Solution", rows: Sequence[int]) -> Sequence[Mapping]:
        """Return more keys for the position messages of these rows: one mapping each, or none."""
        return ()

    def save(self) -> JsonValue:
        """Return a little state that JSON can hold, or None."""
        return None

    def close(self) -> None:
        """Undo `start`."""
