"""The map's HTTP server. It only reads.

The page asks for the frame after the one it has, and the answer waits until there is one. So a
slow viewer skips frames instead of queueing them, and a hidden tab asks for nothing.
"""

import asyncio
import logging
import socket
import time
from contextlib import suppress
from pathlib import Path

from aiohttp import web
from aiohttp.typedefs import Handler

from localizer.extensions.map.access import Access
from localizer.extensions.map.feed import Feed
from localizer.extensions.map.layout import MapLayout

log = logging.getLogger(__name__)

LONGEST_WAIT_S = 3.0  # then the same frame goes again, to show that the daemon is there
SHARE = 0.05  # of a core, at most, for making frames, however many watch
COOKIE_S = 365 * 86_400

_STATIC = Path(__file__).with_name("static")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_PUBLIC = ("/style.css", "/icon.svg")  # the login page needs them
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "private, no-cache",
}


class Server:
    def __init__(self, feed: Feed, layout: MapLayout, access: Access) -> None:
        self._feed, self._layout, self._access = feed, layout, access
        self._files = {p.name: p.read_bytes() for p in _STATIC.iterdir() if p.suffix in _TYPES}
        self._offered = asyncio.Event()
        self._turn = asyncio.Lock()
        self._frames: dict[tuple[int, bool, bool], bytes] = {}  # of one cycle
        self._rested = self._made = 0.0

    def run(self, listener: socket.socket, closed: socket.socket) -> None:
        """Serve until `closed` can be read."""
        try:
            asyncio.run(self._serve(listener, closed))
        finally:
            self._feed.wake = None

    async def _serve(self, listener: socket.socket, closed: socket.socket) -> None:
        app = web.Application(middlewares=[self._admit], client_max_size=1024)
        app.on_response_prepare.append(_add_headers)
        app.router.add_get("/layout", self._get_layout)
        app.router.add_get("/frame", self._get_frame)
        app.router.add_get("/anchors.csv", self._get_survey)
        app.router.add_get("/plans/{number:[0-9]{1,4}}", self._get_plan)
        app.router.add_get("/{name:[a-z.]*}", self._get_file)
        # aiohttp's own log would quote a malformed request, token and all.
        silent = logging.Logger("map", logging.CRITICAL)
        runner = web.AppRunner(app, access_log=None, logger=silent, shutdown_timeout=0.1)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        closed.setblocking(False)
        await asyncio.get_running_loop().sock_recv(closed, 1)
        await runner.cleanup()

    @web.middleware
    async def _admit(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        access = self._access
        if not access.accepts_host(request.headers.get("Host", "")):
            text = "Open the map as localhost, or set a token under [map] to use another name.\n"
            return web.Response(status=403, text=text)
        if request.path == "/" and access.accepts_token(request.query.get("token", "")):
            reply = web.Response(status=303, headers={"Location": "./"})
            reply.set_cookie(
                access.cookie_name, access.cookie, max_age=COOKIE_S, httponly=True, samesite="Lax"
            )
            return reply
        if not (
            not access.needs_token
            or request.path in _PUBLIC
            or access.accepts_cookie(request.cookies.get(access.cookie_name, ""))
            or access.accepts_token(request.headers.get("Authorization", "").partition(" ")[2])
        ):
            return self._file("login.html", status=401)
        try:
            return await handler(request)
        except web.HTTPException:
            raise
        except Exception:
            log.exception("The map could not answer a request.")
            raise

    async def _get_file(self, request: web.Request) -> web.Response:
        return self._file(request.match_info["name"] or "index.html")

    async def _get_layout(self, _: web.Request) -> web.Response:
        return web.Response(body=self._layout.json, content_type="application/json")

    async def _get_plan(self, request: web.Request) -> web.FileResponse:
        if (number := int(request.match_info["number"])) >= len(self._layout.images):
            raise web.HTTPNotFound
        return web.FileResponse(self._layout.images[number])

    async def _get_survey(self, _: web.Request) -> web.Response:
        if not (cycle := self._feed.latest):
            raise web.HTTPServiceUnavailable(text="The daemon is starting.\n")
        return web.Response(
            text=self._layout.survey(cycle.solution),
            content_type="text/csv",
            headers={"Content-Disposition": 'attachment; filename="anchors.csv"'},
        )

    async def _get_frame(self, request: web.Request) -> web.Response:
        feed, query = self._feed, request.query
        same_run = query.get("run") == feed.run
        await self._wait_past(query.get("cycle") if same_run else None)
        async with self._turn:
            if not feed.latest:
                return web.Response(status=204)
            stale = not any(number == feed.latest.number for number, *_ in self._frames)
            if stale or time.monotonic() - self._made > LONGEST_WAIT_S / 2:
                await asyncio.sleep(self._rested - time.monotonic())
                self._frames, self._made = {}, time.monotonic()
            cycle = feed.latest
            ids = not same_run or query.get("roster") != str(cycle.roster)
            links = not same_run or "links" in query
            if (key := (cycle.number, ids, links)) not in self._frames:
                began = time.thread_time()
                self._frames[key] = feed.encode(cycle, ids=ids, links=links)
                rest = (time.thread_time() - began) / SHARE
                self._rested = max(self._rested, time.monotonic()) + rest
            return web.Response(body=self._frames[key], content_type="application/octet-stream")

    async def _wait_past(self, seen: str | None) -> None:
        loop = asyncio.get_running_loop()

        def wake() -> None:  # on the cycle's thread, and once
            self._feed.wake = None
            loop.call_soon_threadsafe(self._release)

        with suppress(TimeoutError):
            async with asyncio.timeout(LONGEST_WAIT_S):
                while True:
                    self._feed.wake = wake
                    if (cycle := self._feed.latest) and str(cycle.number) != seen:
                        return
                    await self._offered.wait()

    def _release(self) -> None:
        self._offered.set()
        self._offered = asyncio.Event()

    def _file(self, name: str, status: int = 200) -> web.Response:
        if name not in self._files:
            raise web.HTTPNotFound
        kind = _TYPES[Path(name).suffix]
        return web.Response(
            status=status, body=self._files[name], content_type=kind, charset="utf-8"
        )


async def _add_headers(_: web.Request, reply: web.StreamResponse) -> None:
    reply.headers.update(_HEADERS)
