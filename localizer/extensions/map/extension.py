"""The map in the daemon. Until someone opens it, it is a listening socket and nothing more."""

import logging
import select
import socket
import threading
from collections.abc import Callable, Iterable

from localizer.base.errors import InputError
from localizer.engine.solution import Solution
from localizer.extensions.interface import Extension, Host
from localizer.extensions.map.access import Access
from localizer.extensions.map.feed import Feed
from localizer.extensions.map.layout import MapLayout
from localizer.extensions.places.whereabouts import Whereabouts
from localizer.io.files import Anchors
from localizer.io.settings import Settings
from localizer.io.settings.fields import Address

log = logging.getLogger(__name__)


class LiveMap(Extension):
    """`carried` tells the nodes that people carry, which a survey leaves out."""

    name = "map"

    def __init__(
        self,
        settings: Settings,
        whereabouts: Whereabouts | None,
        carried: Callable[[str], bool] | None = None,
    ) -> None:
        self.address = settings.map.listen
        self._whereabouts = whereabouts
        self._access = Access(settings.map, settings.site)
        self._layout = MapLayout(settings, whereabouts, carried)

    def on_anchors(self, anchors: Anchors | None) -> None:
        self._layout.anchors = anchors

    def start(self, host: Host) -> None:
        family = socket.AF_INET6 if ":" in self.address.host else socket.AF_INET
        try:
            self._listener = socket.create_server(self.address, family=family)
        except OSError as error:
            cause = str(error.strerror).partition(" (while")[0]
            raise InputError(
                f"cannot serve the map on {self.address}: {cause}. "
                "Give this site its own port in [map] listen."
            ) from None
        self.address = Address(self.address.host, self._listener.getsockname()[1])
        self._feed = Feed(lambda: host.connected, host)
        self._closed, self._closer = socket.socketpair()
        self._thread = threading.Thread(target=self._serve, name="map", daemon=True)
        self._thread.start()
        log.info("The map is at http://%s/", self.address)

    def after_cycle(self, solution: Solution, now: float) -> Iterable[str]:
        self._feed.offer(solution, self._whereabouts.settled if self._whereabouts else None)
        return ()

    def close(self) -> None:
        self._closer.close()
        self._thread.join(timeout=2.0)

    def _serve(self) -> None:
        with self._listener, self._closed:
            if self._closed not in select.select([self._listener, self._closed], [], [])[0]:
                from localizer.extensions.map.server import (
                    Server,  # aiohttp takes 0.2 s and 10 MB to import
                )

                Server(self._feed, self._layout, self._access).run(self._listener, self._closed)
