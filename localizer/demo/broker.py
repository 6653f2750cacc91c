"""An MQTT broker inside this process, for when none is installed."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from amqtt.session import Session

LOOPBACK = "127.0.0.1"


def free_port(preferred: int = 0) -> int:
    """Return `preferred` if nothing on loopback has it, else a port that nothing has."""
    try:
        probe = socket.create_server((LOOPBACK, preferred))
    except OSError:
        probe = socket.create_server((LOOPBACK, 0))
    with probe:
        return int(probe.getsockname()[1])


@contextmanager
def embedded_broker(port: int = 0) -> Iterator[int]:
    """Serve MQTT 3.1.1 to anyone on loopback, and yield the port: a free one by default."""
    port = port or free_port()
    logging.getLogger("amqtt").setLevel(logging.CRITICAL)  # it warns of every client that leaves
    logging.getLogger("transitions").setLevel(logging.CRITICAL)
    started: Future[None] = Future()
    stop: Future[None] = Future()
    thread = threading.Thread(
        target=lambda: asyncio.run(_serve(port, started, stop)), name="broker", daemon=True
    )
    thread.start()
    try:
        started.result()
        yield port
    finally:
        stop.set_result(None)
        thread.join(timeout=10)


async def _serve(port: int, started: Future[None], stop: Future[None]) -> None:
    try:
        from amqtt.broker import Broker

        class FilteringBroker(Broker):
            async def _publish_retained_messages_for_subscription(
                self, subscription: tuple[str, int], session: "Session"
            ) -> None:
                # amqtt calls this for every client's filters, whenever any client connects.
                if any(held is session for held, _ in self._subscriptions.get(subscription[0], ())):
                    await super()._publish_retained_messages_for_subscription(subscription, session)

        broker = FilteringBroker(
            {
                "listeners": {"default": {"type": "tcp", "bind": f"{LOOPBACK}:{port}"}},
                "plugins": {
                    "amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}
                },
            }
        )
        await broker.start()
    except Exception as error:
        started.set_exception(error)
        return
    started.set_result(None)
    await asyncio.wrap_future(stop)
    await broker.shutdown()
