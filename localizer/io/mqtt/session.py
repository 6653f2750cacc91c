"""Open a session with paho: TLS, login, last will and subscriptions, or the reason why not."""

import socket
import ssl
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, cast

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion
from paho.mqtt.reasoncodes import ReasonCode

from localizer.base.errors import InputError
from localizer.io.mqtt.packets import MAX_PAYLOAD_BYTES, Message
from localizer.io.settings.broker import MqttSettings

KEEPALIVE_S = 20
HANDSHAKE_S = 10.0


class BrokerError(InputError):
    """The broker cannot be reached, or refuses us."""


@dataclass
class Session:
    """Logged in and subscribed. The socket is non-blocking, and stands between two packets."""

    client: Client
    early: list[Message] = field(default_factory=list)  # came before the subscription's answer

    @property
    def socket(self) -> socket.socket:
        return cast(socket.socket, self.client.socket())


def configure_client(broker: MqttSettings, client_id: str = "") -> Client:
    """Return a client with the login and certificates loaded, which touches no network."""
    client = Client(CallbackAPIVersion.VERSION2, client_id=client_id)
    try:
        client.username_pw_set(broker.user, broker.read_password())
    except (OSError, UnicodeError) as error:
        cause = getattr(error, "strerror", "it is not UTF-8 text")
        raise BrokerError(f"{broker.password_file}: cannot read the password: {cause}") from None
    if broker.tls:
        client.tls_set_context(_tls_context(broker))
    return client


def open_session(
    broker: MqttSettings,
    client_id: str = "",
    subscriptions: Sequence[str] = (),
    will: tuple[str, bytes] | None = None,
) -> Session:
    session = Session(client := configure_client(broker, client_id))
    if will:
        client.will_set(*will, qos=1, retain=True)
    try:
        client.connect(*broker.address, keepalive=KEEPALIVE_S)
        problem = _shake_hands(session, subscriptions, broker.tls, will is not None)
    except ssl.SSLCertVerificationError as error:
        problem = (
            f"has a certificate that cannot be trusted ({error.verify_message}); set "
            "mqtt.ca_file to its authority, and use the host name that it was issued for"
        )
    except ssl.SSLError as error:
        problem = f"did not complete TLS ({error.reason}); check that this port is for mqtts://"
    except OSError as error:
        problem = f"cannot be reached ({error.strerror or error}); check that it runs there"
    if problem:
        if client.socket():
            session.socket.close()
        raise BrokerError(f"the broker at {broker.address} {problem}")
    session.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return session


def _shake_hands(
    session: Session, subscriptions: Sequence[str], tls: bool, will: bool
) -> str | None:
    client = session.client
    outcome: list[str | None] = []

    def on_connect(_: Client, __: Any, ___: Any, reason: ReasonCode, ____: Any) -> None:
        if reason.is_failure:
            outcome.append(f"refused the login ({reason}); check the user name and password")
        elif subscriptions:
            client.subscribe([(topic, 0) for topic in subscriptions])
        else:
            outcome.append(None)

    def on_subscribe(_: Client, __: Any, ___: int, reasons: list[ReasonCode], ____: Any) -> None:
        refused = [
            t for t, reason in zip(subscriptions, reasons, strict=False) if reason.is_failure
        ]
        problem = f"refused the subscription to {', '.join(refused)}; allow it in the broker's ACL"
        outcome.append(problem if refused else None)

    def on_message(_: Client, __: Any, message: MQTTMessage) -> None:
        payload = bytes(message.payload) if len(message.payload) <= MAX_PAYLOAD_BYTES else None
        session.early.append((message.topic, payload, bool(message.retain)))

    client.on_connect, client.on_subscribe, client.on_message = on_connect, on_subscribe, on_message
    deadline = time.monotonic() + HANDSHAKE_S
    try:
        while not outcome:
            if client.loop(timeout=0.1) and not outcome:
                wants = "a client certificate (mqtt.cert_file)" if tls else "TLS (mqtts://)"
                retained = ", or it may not allow retained messages" if will else ""
                return f"closed the connection; it may want {wants}{retained}"
            if time.monotonic() > deadline and not outcome:
                return f"did not answer in {HANDSHAKE_S:.0f} s; check that this port speaks MQTT"
    finally:
        client.on_connect = client.on_subscribe = client.on_message = None
    return outcome[0]


def _tls_context(broker: MqttSettings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=broker.ca_file)
    except OSError as error:
        raise BrokerError(f"{broker.ca_file}: cannot load the CA file: {error.strerror}") from None
    if broker.ca_file:
        # From Python 3.13, the default also demands a key usage of an authority, which the recipe
        # in mosquitto-tls(7) leaves out. The chain and the host name are verified all the same.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if broker.cert_file:
        try:
            # Without a password given, OpenSSL would prompt for one and hang a service.
            context.load_cert_chain(broker.cert_file, broker.key_file, password="")
        except OSError as error:
            raise BrokerError(
                f"{broker.cert_file}: cannot load the certificate with its key "
                f"({error.strerror}); both must be readable PEM files, the key unencrypted"
            ) from None
    return context
