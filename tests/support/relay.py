"""A network path to a test's broker, which can fall silent as a pulled cable does."""

import select
import socket
import threading
from contextlib import suppress

from localizer.io.settings import MqttSettings
from tests.support.peers import LOOPBACK


class Relay:
    """Stands in for the broker inside `with`. While `silent`, it swallows all that is sent.

    A connection that has lost bytes cannot go on, so it is closed once the path is back.
    """

    def __init__(self, broker):
        self.silent = False
        self.swallowed = bytearray()
        self._broker_port = broker.port
        self._listener = socket.create_server((LOOPBACK, 0))
        self.port = self._listener.getsockname()[1]
        self.url = f"mqtt://{LOOPBACK}:{self.port}"
        self.settings = MqttSettings(url=self.url)
        self._peers, self._torn = {}, set()
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._run)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()
        for end in [self._listener, *self._peers]:
            end.close()

    def _run(self):
        while not self._done.is_set():
            for end in select.select([self._listener, *self._peers], [], [], 0.02)[0]:
                if end is self._listener:
                    self._admit(end.accept()[0])
                elif end in self._peers:
                    self._pass_on(end)
            while self._torn and not self.silent:
                self._drop(self._torn.pop())

    def _admit(self, client):
        try:
            upstream = socket.create_connection((LOOPBACK, self._broker_port))
        except OSError:
            return client.close()
        self._peers |= {client: upstream, upstream: client}

    def _pass_on(self, end):
        with suppress(OSError):
            if data := end.recv(65536):
                if self.silent or end in self._torn:
                    self.swallowed += data
                    self._torn |= {end, self._peers[end]}
                else:
                    self._peers[end].sendall(data)
                return
        self._drop(end)

    def _drop(self, end):
        if peer := self._peers.pop(end, None):
            del self._peers[peer]
            end.close()
            peer.close()
