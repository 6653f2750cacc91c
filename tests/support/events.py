"""A subscriber with a lasting session, and the checks that it would make of zone events."""

import json
import threading
from collections import defaultdict

from paho.mqtt.client import Client as Paho
from paho.mqtt.enums import CallbackAPIVersion

from tests.support.peers import LOOPBACK, PATIENCE_S


class Subscriber:
    """Subscribes once, at QoS 1. After that it relies on the broker to keep its session."""

    def __init__(self, broker, topic):
        self.events = []
        self._port, self._topic = broker.port, topic
        self._paho = Paho(CallbackAPIVersion.VERSION2, client_id="lasting", clean_session=False)
        self._paho.reconnect_delay_set(0.1, 1)
        self._paho.on_message = lambda _, __, m: self.events.append(json.loads(m.payload))

    def __enter__(self):
        subscribed = threading.Event()
        self._paho.on_subscribe = lambda *_: subscribed.set()
        self.come_back()
        self._paho.subscribe(self._topic, qos=1)
        assert subscribed.wait(PATIENCE_S)
        return self

    def __exit__(self, *_):
        self.go_away()

    def go_away(self):
        self._paho.disconnect()
        self._paho.loop_stop()

    def come_back(self):
        self._paho.connect(LOOPBACK, self._port)
        self._paho.loop_start()


class Story:
    """What a subscriber makes of events, if it ignores each whose `seq` is not its highest yet."""

    def __init__(self, heard):
        self.events, self.inside = [], defaultdict(set)
        self.contradictions = self.reused = 0
        by_seq = {}
        for event in list(heard):
            self.reused += by_seq.setdefault(event["seq"], event) != event
            if not self.events or event["seq"] > self.events[-1]["seq"]:
                self.events.append(event)
                zones = self.inside[event["id"]]
                self.contradictions += (event["zone"] in zones) == (event["event"] == "enter")
                zones ^= {event["zone"]}
        self.missing = self.events[-1]["seq"] - len(self.events) if self.events else 0

    @property
    def whole(self):
        return not (self.missing or self.reused or self.contradictions)
