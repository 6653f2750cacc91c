"""How old the messages being read are, which MQTT does not say."""

PROBE_EVERY_BYTES = 1 << 20
HEAVY_BYTES = 2 << 20


class BacklogMeter:
    """The answer to a ping queues behind all that the broker already holds for us, so whatever
    is read before it is at least as old as the ping. An empty socket proves nothing: the broker
    may only be slow to refill it. A late answer with little ahead of it is a slow network, not
    a backlog, and reads as 0.
    """

    def __init__(self) -> None:
        self._asked_at: float | None = None
        self._bytes = 0  # since the last ping that was timed
        self._last_wait = 0.0

    def pinged(self, now: float) -> None:
        if self._asked_at is None:
            self._asked_at, self._bytes = now, 0

    def read(self, now: float, size: int, answered: bool) -> float:
        """Note a read, and return the age in seconds of what it holds."""
        self._bytes += size
        heavy = self._bytes > HEAVY_BYTES
        wait = now - self._asked_at if heavy and self._asked_at is not None else 0.0
        if answered:
            self._asked_at, self._last_wait = None, wait
        return max(wait, self._last_wait)

    @property
    def wants_ping(self) -> bool:
        return self._asked_at is None and self._bytes > PROBE_EVERY_BYTES
