"""The map's server over real sockets, on a site whose cycles the test turns."""

import csv
import json
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection

import numpy as np
import pytest

from localizer.base.errors import InputError
from localizer.extensions.map.feed import Feed
from localizer.io.files import read_anchors
from tests.places.site import HALVES, Site
from tests.support.peers import LOOPBACK, PATIENCE_S, free_port, listening
from tests.support.room import ANCHORS

TOKEN = "0123456789abcdef"


class Served(Site):
    def __init__(self, directory, anchors=ANCHORS, token=None, port=None, **settings):
        self.port = port or free_port()
        super().__init__(directory, anchors, map={"listen": self.port, "token": token}, **settings)

    def ask(self, path, method="GET", **headers):
        with closing(HTTPConnection(LOOPBACK, self.port, timeout=PATIENCE_S)) as connection:
            connection.request(method, path, headers=headers)
            reply = connection.getresponse()
            reply.body = reply.read()
            return reply

    def frame(self, after=None, more=""):
        query = "run={run}&cycle={cycle}&roster={roster}".format(**after) if after else ""
        body = self.ask(f"/frame?{query}{more}").body
        start = 4 + int.from_bytes(body[:4], "little")
        frame = json.loads(body[4:start])
        for name, (kind, offset, count) in frame["arrays"].items():
            frame[name] = np.frombuffer(body, kind, count, start + offset)
        return frame


def test_a_frame_holds_the_solution_and_repeats_only_what_has_changed(tmp_path):
    with Served(tmp_path, zones=HALVES) as site:
        site.stay("tag", (3, 2), 3)
        first, layout = site.frame(), json.loads(site.ask("/layout").body)
        row = first["ids"].index("tag")
        assert first["position"].reshape(-1, 2)[row] == pytest.approx((3, 2), abs=0.01)
        assert layout["statuses"][first["status"][row]] == "located"
        assert layout["zones"][first["zone"][row]]["name"] == "west"
        assert len(first["linkRange"]) == len(ANCHORS)

        with ThreadPoolExecutor() as pool:
            waiting = [pool.submit(site.frame, first) for _ in range(3)]
            site.cycle()
        for second in (future.result() for future in waiting):
            assert second["cycle"] in (first["cycle"] + 1, first["cycle"])
            assert not {"ids", "linkRange"} & second.keys()
        site.stay("new", (6, 6))
        assert "new" in site.frame(first)["ids"]


def test_with_nobody_watching_no_frame_is_made(tmp_path, monkeypatch):
    made = []
    monkeypatch.setattr(Feed, "encode", lambda *_, **__: made.append(1) or b"")
    with Served(tmp_path) as site:
        site.ask("/frame")
        site.stay("tag", (3, 2), 10)
        assert site.ask("/").status == 200
        assert made == [1]
    assert not listening(site.port)


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *[(name, 200) for name in ("localhost:8464", "LOCALHOST", "127.0.0.1:1", "[::1]:8464")],
        *[(name, 403) for name in ("other.example", "localhost.example", "127.0.0.1.example", "")],
    ],
)
def test_without_a_token_only_loopback_names_are_served(tmp_path, host, status):
    with Served(tmp_path) as site:
        assert {site.ask(path, Host=host).status for path in ("/", "/frame")} == {status}


def test_it_only_reads_and_only_its_own_files(tmp_path):
    with Served(tmp_path) as site:
        assert {site.ask("/", method).status for method in ("POST", "PUT", "DELETE")} == {405}
        for path in ("/../feed.py", "/%2e%2e%2ffeed.py", "/..", "/plans/0", "/site.toml"):
            assert site.ask(path).status == 404
        assert "default-src 'self'" in site.ask("/").headers["Content-Security-Policy"]


def test_with_a_token_nothing_of_the_site_is_served_without_it(tmp_path, caplog):
    with Served(tmp_path, token=TOKEN) as site:
        for path in ("/", "/frame", "/layout", "/anchors.csv", "/plans/0", "/?token=%C3%A9"):
            assert site.ask(path).status == 401
            assert site.ask(path, Authorization="Bearer fedcba9876543210").status == 401
        assert site.ask("/anchors.csv", Authorization=f"Bearer {TOKEN}").status == 200
        cookie = site.ask(f"/?token={TOKEN}").headers["Set-Cookie"]
        assert "HttpOnly" in cookie and TOKEN not in cookie
        assert site.ask("/frame", Cookie=cookie.partition(";")[0], Host="gateway").status == 200
        with socket.create_connection((LOOPBACK, site.port)) as raw:
            raw.sendall(f"GET /?token={TOKEN} \x01 HTTP/9\r\n\r\n".encode())
            assert b" 400 " in raw.recv(100)
    assert TOKEN not in caplog.text


def test_a_port_that_is_taken_is_named(tmp_path):
    with socket.create_server((LOOPBACK, 0)) as other:
        site = Served(tmp_path, port=other.getsockname()[1])
        with pytest.raises(InputError, match=r"already in use.*\[map\] listen"):
            site.start()
        site.kill()


def test_the_survey_has_what_stood_still_and_can_be_read_back(tmp_path):
    with Served(tmp_path, homeassistant={"track": ["phone:*"]}) as site:
        site.stay("=shelf, top", (8, 6), 3)
        site.stay("phone:ann", (2, 7), 3)
        site.stay("mirrored", (4, 4), 3, peers=["a1", "a2"])
        site.stay("cart", (3, 2), 5)
        site.stay("cart", (7, 3), 40)
        site.stop()
        site.start()
        site.stay("cart", (7, 3), 30)
        assert not site.position("cart")["moving"]
        (tmp_path / "survey.csv").write_bytes(site.ask("/anchors.csv").body)
    survey = read_anchors(tmp_path / "survey.csv")
    assert survey.positions.pop("=shelf, top") == pytest.approx((8, 6), abs=0.01)
    assert survey.positions == ANCHORS
    assert survey.sigmas.keys() == {"=shelf, top"}


def test_a_plan_view_is_served_flat_and_its_survey_keeps_the_anchors_heights(tmp_path):
    anchors = {name: (*place, 2.5) for name, place in ANCHORS.items()}
    with Served(tmp_path, anchors, dim=2) as site:
        site.stay("shelf", (8, 6, 2.5), 3)
        assert site.frame()["dim"] == 2 and "z" not in site.position("shelf")
        rows = list(csv.DictReader(site.ask("/anchors.csv").body.decode().splitlines()))
    heights = {row["id"]: row["z"] for row in rows}
    assert heights == dict.fromkeys(ANCHORS, "2.5000") | {"shelf": ""}


@pytest.mark.parametrize("outage", ["the broker", "a silent path", "a stop"])
def test_a_nodes_age_includes_the_outages_since_it_was_heard(tmp_path, outage):
    with Served(tmp_path) as site:
        site.stay("tag", (3, 2), 3)
        if outage == "a stop":
            site.stop()
            site.wait(130)
            site.start()
        else:
            site.clock.resume(lease=0 if outage == "the broker" else 4)
            site.run(13, every=10)
            frame = site.frame()
            assert frame["silence"][frame["ids"].index("tag")] == pytest.approx(131, abs=0.1)
            site.connect()
        site.cycle()
        site.stay("other", (8, 5))
        frame = site.frame()
        ages = dict(zip(frame["ids"], frame["silence"], strict=True))
        assert (ages["tag"], ages["other"]) == pytest.approx((133, 1), abs=0.1)
        assert site.position("tag")["status"] == "located"  # an outage is nobody's silence


def test_the_survey_leaves_out_a_device_that_is_tracked_by_name(tmp_path):
    with Served(tmp_path, espresense={}, homeassistant={"track": ["name=Ann*"]}) as site:
        site.hear("espresense/devices/phone/a1", {"name": "Ann's phone"})
        site.stay("phone", (2, 7), 3)
        site.stay("shelf", (8, 6), 3)
        for _ in range(2):  # after a restart, the name is known only from the state
            survey = site.ask("/anchors.csv").body
            assert b"shelf" in survey and b"phone" not in survey
            site.stop()
            site.start()
