"""Proof that a broker will do what the daemon needs. Its word is not enough.

A broker may grant a subscription and then withhold every message, and it never tells a publisher
that a message was dropped or not retained. So probes go out, and must come back.
"""

import secrets
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager

from localizer.io.mqtt.connection import Connection
from localizer.io.mqtt.packets import Message
from localizer.io.mqtt.session import BrokerError
from localizer.io.mqtt.topics import Topics
from localizer.io.settings import MqttSettings

PATIENCE_S = 3.0  # for a message to come back, once the broker has read it
SOURCE = "localizer-check"
NO_RANGES = b'{"ranges": []}'  # a daemon neither counts this nor makes a node of its source


class _Inbox:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._heard: set[tuple[str, bool]] = set()

    def take(self, messages: list[Message]) -> None:
        with self._changed:
            self._heard.update((topic, retained) for topic, _, retained in messages)
            self._changed.notify_all()

    def gets(self, wanted: Callable[[str, bool], bool], patience: float) -> bool:
        """Say whether a message comes whose topic and retain flag are as wanted."""
        with self._changed:
            return self._changed.wait_for(lambda: any(wanted(*m) for m in self._heard), patience)


class Probe:
    """Each proof yields lines for the user, or raises BrokerError with the cause."""

    def __init__(self, broker: MqttSettings, topics: Topics) -> None:
        self._broker, self._topics = broker, topics
        self._topic = topics.probe(secrets.token_hex(4))
        self._who = f"the user {broker.user!r}" if broker.user else "clients with no login"

    def receiving(self, subscriptions: Sequence[str]) -> Iterator[str]:
        topics, prefix = self._topics, self._topics.ranges("")
        with self._session("check", [topics.all_ranges, *subscriptions]) as (link, inbox):
            link.publish(topics.ranges(SOURCE), NO_RANGES)
            link.flush(PATIENCE_S)
            if not inbox.gets(lambda topic, _: topic.startswith(prefix), PATIENCE_S):
                raise self._refusal(
                    f"granted the subscription to {topics.all_ranges}, but nothing came: no node's "
                    f"range, and not the probe. In its ACL, let {self._who} read and write "
                    f"{topics.root}/#"
                )
        subscribed = ", ".join([topics.all_ranges, *subscriptions])
        yield f"broker: ok, subscribed to {subscribed} at {self._broker.address}"
        yield "receiving: ok"

    def retaining(self) -> Iterator[str]:
        """The probe's last will clears it. That also tries a retained will, as the daemon has."""
        root, topic = self._topics.root, self._topic
        with ExitStack() as stack:
            try:
                link, inbox = stack.enter_context(self._session("check", [topic], (topic, b"")))
            except BrokerError as error:
                raise self._refusal(
                    "admits us, but not with a retained last will and a subscription under "
                    f"{root}/. Allow retained messages (in Mosquitto, retain_available true), and "
                    f"let {self._who} read and write {root}/#"
                ) from error
            stack.callback(link.publish, topic, b"", retain=True)
            link.publish(topic, b"probe", retain=True)
            link.flush(PATIENCE_S)
            if not inbox.gets(lambda *_: True, PATIENCE_S):
                yield self._without_probe()
            elif self._is_retained(self._topics.probe("+"), topic):
                yield "retaining: ok"
            elif self._is_retained(topic, topic):
                yield (
                    "warning: the broker sends retained messages only to subscriptions with no "
                    "wildcard. Subscribe to each node's position by name."
                )
            else:
                raise self._refusal(
                    "passes messages on, but does not retain them. Switch retained messages on"
                )

    def _without_probe(self) -> str:
        """An ACL may list the daemon's topics one by one. Then its status is the evidence."""
        status, root = self._topics.status, self._topics.root
        if not self._is_retained(status, status):
            raise self._refusal(
                f"dropped a message to {self._topic} without a word, as it may drop positions. "
                f"In its ACL, let {self._who} read and write {root}/#"
            )
        return (
            f"warning: {status} is retained, but the broker dropped the probe, so publishing is "
            f"not proven. In its ACL, let {self._who} read and write {root}/#."
        )

    def _is_retained(self, subscription: str, topic: str) -> bool:
        with self._session("check2", [subscription]) as (_, inbox):
            return inbox.gets(lambda *message: message == (topic, True), PATIENCE_S)

    @contextmanager
    def _session(
        self, suffix: str, subscriptions: Sequence[str], will: tuple[str, bytes] | None = None
    ) -> Iterator[tuple[Connection, _Inbox]]:
        broker, inbox = self._broker, _Inbox()
        client_id = f"{broker.client_id}-{suffix}" if broker.client_id else ""
        with Connection(
            broker,
            client_id=client_id,
            subscriptions=subscriptions,
            will=will,
            on_messages=inbox.take,
        ) as link:
            yield link, inbox

    def _refusal(self, problem: str) -> BrokerError:
        return BrokerError(f"the broker at {self._broker.address} {problem}")
