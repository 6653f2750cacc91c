"""What `localizer check` finds out about a broker."""

import pytest

from localizer.io.mqtt.connection import Connection
from localizer.io.mqtt.session import BrokerError
from localizer.io.mqtt.topics import Topics
from localizer.service import probe
from tests.support.broker import Broker, Mosquitto
from tests.support.client import Client

TOPICS = Topics("lab")


def check(broker):
    prober = probe.Probe(broker.settings, TOPICS)
    return [*prober.receiving([]), *prober.retaining()]


def with_acl(directory, *rules):
    (directory / "acl").write_text("".join(f"topic {rule}\n" for rule in rules))
    return Mosquitto(directory, f"allow_anonymous true\nacl_file {directory}/acl")


def left_behind(broker, wanted="#"):
    heard = []
    with Connection(broker.settings, subscriptions=[wanted], on_messages=heard.extend) as link:
        link.flush()
        link.flush()
    return [topic for topic, _, _ in heard]


def test_a_good_broker_passes_and_keeps_no_probe(broker):
    assert check(broker)[1:] == ["receiving: ok", "retaining: ok"]
    assert left_behind(broker) == []


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        (["write localizer/#"], "granted the subscription .* but nothing came.* ACL"),
        (["readwrite localizer/other/#"], "but nothing came.* localizer/lab/#"),
        (["readwrite localizer/lab/ranges/+"], "dropped a message .* ACL"),
    ],
)
def test_an_acl_that_starves_the_daemon_is_named(tmp_path, monkeypatch, rules, cause):
    monkeypatch.setattr(probe, "PATIENCE_S", 0.3)
    with with_acl(tmp_path, *rules) as broker, pytest.raises(BrokerError, match=cause):
        check(broker)


def test_an_acl_that_lists_the_daemons_topics_passes_with_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(probe, "PATIENCE_S", 0.5)
    rules = [f"readwrite {topic}" for topic in (TOPICS.all_ranges, TOPICS.status)]
    with with_acl(tmp_path, *rules) as broker, Client(broker) as daemon:
        daemon.publish(TOPICS.status, "online", retain=True, confirm=True)
        assert "publishing is not proven" in check(broker)[-1]


def test_a_broker_without_retained_messages_is_named(tmp_path):
    with Mosquitto(tmp_path, "allow_anonymous true\nretain_available false") as broker:
        with pytest.raises(BrokerError, match="retain_available true"):
            check(broker)
        with pytest.raises(BrokerError, match="may not allow retained messages"):
            Connection(broker.settings, will=(TOPICS.status, b"offline")).__enter__()


def test_the_demos_broker_sends_only_the_retained_messages_that_were_asked_for():
    with Broker() as broker, Client(broker, "#") as other:
        for topic in ("a/1", "b/1"):
            other.publish(topic, "kept", retain=True, confirm=True)
        assert left_behind(broker, "a/+") == ["a/1"]
