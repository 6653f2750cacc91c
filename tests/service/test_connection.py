from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from localizer.io.mqtt.backlog import HEAVY_BYTES, BacklogMeter
from localizer.io.mqtt.connection import Connection
from localizer.io.mqtt.packets import MAX_PAYLOAD_BYTES, PacketReader, encode_publish
from localizer.io.mqtt.session import BrokerError
from tests.support.broker import Broker
from tests.support.client import Client
from tests.support.peers import wait_for

SIZES = [0, 1, 120, 124, 125, 126, 127, 128, 16_380, 16_384, 70_000]


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.text(min_size=1), st.sampled_from(SIZES), st.booleans()), max_size=6),
    st.lists(st.integers(0, 400), max_size=30),
)
def test_messages_survive_any_cut_of_the_stream(shapes, cuts):
    sent = [(topic, b"\xd0" * size, retained) for topic, size, retained in shapes]
    stream = b"".join(encode_publish(*message) + b"\xd0\x00" for message in sent)
    reader, edges = PacketReader(), [0, *sorted(cuts), len(stream) + 400]
    found = [m for a, b in pairwise(edges) for m in reader.feed(stream[a:b])]
    assert found == sent
    assert reader.ping_responses == len(sent)


def test_an_oversized_message_is_reported_before_its_body_arrives():
    stream = encode_publish("big", bytes(3 * MAX_PAYLOAD_BYTES)) + encode_publish("next", b"1")
    reader = PacketReader()
    assert reader.feed(stream[:100]) == [("big", None, False)]
    rest = [m for at in range(100, len(stream), 9999) for m in reader.feed(stream[at : at + 9999])]
    assert rest == [("next", b"1", False)]


@pytest.fixture(params=["installed", "embedded"])
def either_broker(request):
    if request.param == "installed":
        yield request.getfixturevalue("broker")
    else:
        with Broker() as running:
            yield running


def test_exchanges_messages_with_a_paho_client(either_broker):
    payloads, heard = [b"x" * size for size in SIZES], []
    connection = Connection(
        either_broker.settings, subscriptions=["in/+"], on_messages=heard.extend
    )
    with Client(either_broker, "out/+") as peer, connection:
        for payload in payloads:
            assert connection.publish("out/é", payload)
            peer.publish("in/é", payload, confirm=True)
        assert connection.flush()
        wait_for(lambda: len(heard) == len(peer.heard) == len(payloads))
    assert peer.history("out/é") == payloads
    assert heard == [("in/é", payload, False) for payload in payloads]


def test_leaving_the_block_delivers_everything_and_spares_the_will(mosquitto):
    with Client(mosquitto, "#") as peer:
        with Connection(mosquitto.settings, will=("will", b"gone")) as connection:
            for number in range(5000):
                connection.publish("n", b"%300d" % number)
        peer.publish("end", b"1")
        wait_for(lambda: "end" in peer.latest)
    assert list(map(int, peer.history("n"))) == list(range(5000))
    assert "will" not in peer.latest


def test_queues_nothing_offline_and_subscribes_again(mosquitto):
    heard = []
    with Connection(
        mosquitto.settings, subscriptions=["t"], on_messages=heard.extend
    ) as connection:
        mosquitto.stop()
        wait_for(lambda: not connection.connected)
        assert not connection.publish("t", b"lost")
        assert not connection.flush()
        mosquitto.start()
        wait_for(lambda: connection.publish("t", b"kept"))
        wait_for(lambda: heard)
    assert heard == [("t", b"kept", False)]


def test_an_absent_broker_is_named(mosquitto):
    mosquitto.stop()
    with pytest.raises(BrokerError, match=f"{mosquitto.port} cannot be reached"):
        Connection(mosquitto.settings).__enter__()


def test_a_late_answer_is_a_backlog_only_behind_much_data():
    meter = BacklogMeter()
    meter.pinged(10)
    assert meter.read(14, 500, answered=True) == 0  # a slow network
    assert meter.read(15, 2 * HEAVY_BYTES, answered=False) == 0 and meter.wants_ping
    meter.pinged(15)
    assert meter.read(18, 2 * HEAVY_BYTES, answered=False) == 3 and not meter.wants_ping
    assert meter.read(19, 500, answered=True) == 4
    meter.pinged(19)
    assert meter.read(19.1, 500, answered=False) == 4
    assert meter.read(19.2, 500, answered=True) == 0
