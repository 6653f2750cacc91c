"""A connection to the broker that keeps itself up, on a thread of its own."""

import logging
import random
import select
import socket
import ssl
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import cycle
from typing import Self

from localizer.io.mqtt.backlog import BacklogMeter
from localizer.io.mqtt.packets import PING, Message, PacketReader, encode_publish
from localizer.io.mqtt.session import BrokerError, Session, open_session
from localizer.io.settings.broker import MqttSettings

log = logging.getLogger(__name__)

PING_EVERY_S, PING_WHEN_QUIET_S = 5.0, 1.5
SILENCE_S = 15.0  # a broker that says nothing for this long, though pinged, is gone
FIRST_RETRY_S, LONGEST_RETRY_S = 0.25, 5.0
# After a small read the thread pauses, so that steady traffic costs a wake-up per many messages.
GATHER_S, GATHER_BYTES = 0.002, 1 << 14
CHUNK_BYTES = 1 << 18
BACKLOG_BYTES = 1 << 20

_NOT_NOW = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)


class Connection:
    """Subscribes and publishes, and reconnects with backoff. Only `deliver` queues while offline.

    `with Connection(...)` connects at once or raises BrokerError, and delivers what was
    published before it closes. `start` keeps trying instead. Callbacks run on the connection's
    thread. One that raises OSError forces a reconnect; any other error ends the thread, which
    `alive` shows. Any thread may publish.
    """

    def __init__(
        self,
        broker: MqttSettings,
        *,
        client_id: str = "",
        subscriptions: Sequence[str] = (),
        will: tuple[str, bytes] | None = None,
        on_messages: Callable[[list[Message]], None] = lambda messages: None,
        on_connect: Callable[[], None] = lambda: None,
        on_disconnect: Callable[[], None] = lambda: None,
        on_heard: Callable[[], None] = lambda: None,  # every 2 s or so, while the broker answers
    ) -> None:
        self.connected = False
        self.behind_s = 0.0  # how long the messages now being handled waited at the broker
        self.progressed = time.monotonic()  # when the thread was last seen to work
        self._address = broker.address
        self._open_session = lambda: open_session(broker, client_id, subscriptions, will)
        self._on_messages = on_messages
        self._on_connect = on_connect
        self._on_disconnect = on_disconnect
        self._on_heard = on_heard
        self._changed = threading.Condition()
        self._outgoing = bytearray()
        self._unconfirmed: dict[int, tuple[bytes, Callable[[], None]]] = {}  # by packet id
        self._packet_ids = cycle(range(1, 1 << 16))
        self._pings = 0
        self._reader = PacketReader()
        self._closing = threading.Event()
        self._thread: threading.Thread | None = None
        self._wake_reader, self._wake_writer = socket.socketpair()
        self._wake_writer.setblocking(False)

    def __enter__(self) -> Self:
        try:
            self.start(self._open_session())
        except BrokerError:
            self.close()
            raise
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.flush(timeout=1.0 if failure else 60.0)
        self.close()

    def start(self, session: Session | None = None) -> None:
        if session:
            self._go_online()
        self._thread = threading.Thread(target=self._run, args=(session,), name="mqtt", daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._closing.set()
        self._wake()
        if self._thread:
            self._thread.join(timeout=2.0)  # it may be waiting for a host that does not answer
        if not self.alive:
            self._wake_reader.close()
            self._wake_writer.close()

    @property
    def alive(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    @property
    def congested(self) -> bool:
        """Whether the broker has yet to take much of what was published."""
        return len(self._outgoing) > BACKLOG_BYTES

    def publish(self, topic: str, payload: bytes | str, *, retain: bool = False) -> bool:
        """Send a message, waiting while the broker is behind. False means offline: not sent."""
        if threading.current_thread() is not self._thread:
            with self._changed:
                self._changed.wait_for(lambda: not self.congested)
        data = payload.encode() if isinstance(payload, str) else payload
        return self.publish_all([(topic, data)], retain=retain)

    def publish_all(self, messages: Iterable[tuple[str, bytes]], *, retain: bool = False) -> bool:
        """Send many messages without waiting. A caller that repeats this heeds `congested`."""
        return self._send(b"".join([encode_publish(t, data, retain) for t, data in messages]))

    def deliver(self, topic: str, payload: bytes, on_confirmed: Callable[[], None]) -> None:
        """Send a message at QoS 1, and again in each new session until the broker confirms it.

        Such messages keep their order. The caller limits how many are unconfirmed.
        """
        with self._changed:
            packet_id = next(self._packet_ids)
            packet = encode_publish(topic, payload, packet_id=packet_id)
            self._unconfirmed[packet_id] = packet, on_confirmed
            self._send(packet)

    def flush(self, timeout: float = 60.0) -> bool:
        """Wait until the broker has read all that was published, and say whether it has."""
        with self._changed:
            reader = self._reader
            if not self._ping():
                return False
            pings = self._pings  # the broker reads in order, so its answer covers all before
            self._changed.wait_for(
                lambda: reader.ping_responses >= pings or reader is not self._reader, timeout
            )
            return reader.ping_responses >= pings

    def _ping(self) -> bool:
        with self._changed:
            self._pings += self.connected
            return self._send(PING)

    def _send(self, data: bytes) -> bool:
        with self._changed:
            if self.connected and data:
                if not self._outgoing:
                    self._wake()
                self._outgoing += data
            return self.connected

    def _wake(self) -> None:
        with suppress(OSError):
            self._wake_writer.send(b"\0")

    def _run(self, session: Session | None) -> None:
        delay = FIRST_RETRY_S
        while not self._closing.is_set():
            self.progressed = began = time.monotonic()
            try:
                self._serve(session or self._open_session())
            except BrokerError as error:
                log.warning("%s. Trying again.", error)
            except OSError as error:
                log.warning("Lost the broker at %s: %s", self._address, error.strerror or error)
                if time.monotonic() - began > LONGEST_RETRY_S:
                    delay = FIRST_RETRY_S
            session = None
            self._closing.wait(delay * random.uniform(0.5, 1.0))
            delay = min(2 * delay, LONGEST_RETRY_S)

    def _serve(self, session: Session) -> None:
        sock = session.socket
        try:
            self._go_online()
            self._on_connect()
            if session.early:
                self._on_messages(session.early)
            self._exchange(sock)
            if not self._outgoing:  # else a packet may be half sent
                session.client.disconnect()
        finally:
            sock.close()
            with self._changed:
                self.connected = False
                self._outgoing.clear()
                self._pings, self._reader = 0, PacketReader()
                self._changed.notify_all()
            self._on_disconnect()

    def _go_online(self) -> None:
        with self._changed:
            if not self.connected:
                self.connected = True
                self._send(b"".join(packet for packet, _ in self._unconfirmed.values()))

    def _exchange(self, sock: socket.socket) -> None:
        heard = pinged = time.monotonic()
        backlog, self.behind_s = BacklogMeter(), 0.0
        while not self._closing.is_set():
            self._write(sock)
            data = _read(sock)
            self.progressed = now = time.monotonic()
            if data:
                heard = now
                self._on_heard()
                self._receive(data, now, backlog)
            elif now - heard > SILENCE_S:
                raise TimeoutError(f"it has not answered for {SILENCE_S:.0f} s")
            quiet = now - max(heard, pinged) > PING_WHEN_QUIET_S
            if quiet or now - pinged > PING_EVERY_S or backlog.wants_ping:
                backlog.pinged(pinged := time.monotonic())
                self._ping()
            if len(data) < CHUNK_BYTES:
                if 0 < len(data) < GATHER_BYTES and not self._outgoing:
                    time.sleep(GATHER_S)
                self._wait(sock)

    def _receive(self, data: bytes, now: float, backlog: BacklogMeter) -> None:
        answers = self._reader.ping_responses
        messages = self._reader.feed(data)
        answered = self._reader.ping_responses > answers
        self.behind_s = backlog.read(now, len(data), answered)
        if self._reader.confirmed:
            self._confirm()
        if messages:
            self._on_messages(messages)
        if answered:
            with self._changed:
                self._changed.notify_all()

    def _confirm(self) -> None:
        packet_ids, self._reader.confirmed = self._reader.confirmed, []
        with self._changed:
            done = [self._unconfirmed.pop(each, None) for each in packet_ids]
        for _, on_confirmed in filter(None, done):
            on_confirmed()

    def _write(self, sock: socket.socket) -> None:
        with self._changed, suppress(*_NOT_NOW):
            while self._outgoing:
                del self._outgoing[: sock.send(self._outgoing[:CHUNK_BYTES])]
                self._changed.notify_all()

    def _wait(self, sock: socket.socket) -> None:
        writers = [sock] if self._outgoing else []
        readable, _, _ = select.select([sock, self._wake_reader], writers, [], 1.0)
        if self._wake_reader in readable:
            self._wake_reader.recv(4096)


def _read(sock: socket.socket) -> bytes:
    """Return what has arrived, up to a chunk. TLS hands it over a record at a time."""
    parts, room = [], CHUNK_BYTES
    with suppress(*_NOT_NOW):
        while room and (part := sock.recv(room)):
            parts.append(part)
            room -= len(part)
        if not parts:
            raise ConnectionError("it closed the connection")
    return b"".join(parts)
