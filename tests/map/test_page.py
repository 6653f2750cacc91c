"""The page in Chromium, served by a running daemon."""

import math
import re

import numpy as np
import pytest
from playwright.sync_api import expect

from localizer.io.files import read_anchors
from localizer.simulate import Simulation, make_network
from tests.map.browser import PHONE, chromium, inside, open_map
from tests.places.site import Site
from tests.support.client import Client
from tests.support.daemon import DaemonProcess
from tests.support.peers import PATIENCE_S, free_port, wait_for
from tests.support.room import ANCHORS, is_at, ranges_from

MARKUP = "<img src=x onerror=\"document.title='run'\"><b>tag"
ZONES = """
[[zones]]
name = "<i>west"
polygon = [[0, 0], [5, 0], [5, 9], [0, 9]]
"""
TOKEN = "correct horse battery staple"
PLAN = '<svg xmlns="http://www.w3.org/2000/svg" width="200" height="100"/>'

expect.set_options(timeout=1000 * PATIENCE_S)


@pytest.fixture(scope="module")
def browser():
    with chromium() as running:
        yield running


def put(client, daemon, node, place, peers=ANCHORS):
    """Send a node's ranges until the daemon has it there."""

    def arrived():
        client.publish(daemon.topics.ranges(node), ranges_from(place, peers))
        return is_at(client.positions().get(node, {}), place)

    wait_for(arrived)


def spot(page, place):
    """Return where a point of the site is on the map's canvas."""
    return inside(page, f"{{ x: view.left({place[0]}), y: view.top({place[1]}) }}")


def is_painted(page, place):
    return page.evaluate(
        """({ x, y }) => document.getElementById("nodes").getContext("2d")
            .getImageData(x * devicePixelRatio, y * devicePixelRatio, 1, 1).data[3] === 255""",
        spot(page, place),
    )


def test_a_tag_is_seen_to_move_and_can_be_selected(tmp_path, broker, browser):
    with (
        DaemonProcess(tmp_path / "site", broker, ANCHORS, ZONES) as daemon,
        Client(broker, "localizer/#") as client,
        open_map(browser, daemon.map_port) as page,
    ):
        expect(page.locator("#empty")).to_contain_text("No ranges yet")
        put(client, daemon, "shelf", (8, 6))
        put(client, daemon, MARKUP, (3, 2))
        expect(page.locator("#empty")).to_be_hidden()
        wait_for(lambda: is_painted(page, (3, 2)))
        page.locator("#nodes").click(position=spot(page, (3, 2)))
        expect(page.locator("#name")).to_have_text(MARKUP)
        expect(page.locator("#facts")).to_contain_text(re.compile("x3.00 m.*Zone<i>west"))

        put(client, daemon, MARKUP, (7, 4))
        wait_for(lambda: is_painted(page, (7, 4)) and not is_painted(page, (3, 2)))
        expect(page.locator("#facts")).to_contain_text(re.compile(r"x(6\.9|7\.0)\d m.*Zonenone"))
        page.keyboard.press("Escape")
        expect(page.locator("#rows bdi").filter(has_text="onerror")).to_have_text(MARKUP)
        assert page.locator("aside b, #rows img, #details img").count() == 0
        assert page.title() == "lab · localizer"

        page.get_by_role("searchbox").fill("SHE")
        expect(page.locator("#rows bdi")).to_have_text(["shelf"])
        page.locator("#rows button").click()
        expect(page.locator("#peers button")).to_have_count(len(ANCHORS))

        before, scale = spot(page, (0, 0)), inside(page, "view.scale")
        page.mouse.move(700, 300)
        page.mouse.down()
        page.mouse.move(760, 280)
        page.mouse.up()
        assert spot(page, (0, 0)) == pytest.approx({"x": before["x"] + 60, "y": before["y"] - 20})
        page.mouse.wheel(0, -300)
        wait_for(lambda: inside(page, "view.scale") > 1.5 * scale)

        with page.expect_download() as download:
            page.locator("#survey").click()
        survey = read_anchors(download.value.path())
        assert survey.positions.keys() == {*ANCHORS, "shelf"}  # the tag has moved
        assert math.dist(survey.positions["shelf"], (8, 6)) < 0.05

        broker.stop()
        expect(page.locator("#state")).to_have_text("No broker")
        daemon.kill()
        expect(page.get_by_role("alert")).to_contain_text("does not answer")
        broker.start()
        daemon.start()
        expect(page.locator("#state")).to_have_text("Live")
        expect(page.get_by_role("alert")).to_be_hidden()


def test_a_phone_logs_in_and_sees_one_floor_at_a_time(tmp_path, broker, browser):
    anchors = {name: (*place, 5.5 * (n % 2)) for n, (name, place) in enumerate(ANCHORS.items())}
    (tmp_path / "upper.svg").write_text(PLAN)
    settings = f"""
        [map]
        token = "{TOKEN}"
        [[floors]]
        name = "ground"
        height = [0, 3]
        [[floors]]
        name = "upper"
        height = [3, 6]
        plan = {{ image = "../upper.svg", width = 10, corner = [1, 2] }}
    """
    with (
        DaemonProcess(tmp_path / "site", broker, anchors, settings) as daemon,
        Client(broker, "localizer/#") as client,
        open_map(browser, daemon.map_port, **PHONE, color_scheme="dark") as page,
    ):
        put(client, daemon, "below", (3, 2, 1), anchors)
        put(client, daemon, "above", (7, 5, 4), anchors)
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_role("button").tap()
        expect(page.locator("#state")).to_have_text("Live")
        assert "token" not in page.url
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
        wait_for(lambda: is_painted(page, (3, 2)) and not is_painted(page, (7, 5)))

        page.get_by_role("button", name="upper").tap()
        wait_for(lambda: is_painted(page, (7, 5)) and not is_painted(page, (3, 2)))
        expect(page.locator("#plan")).to_be_visible()
        plan, stage = page.locator("#plan").bounding_box(), page.locator("#stage").bounding_box()
        corner = {"x": plan["x"] + plan["width"], "y": plan["y"] - stage["y"]}
        assert corner == pytest.approx(spot(page, (11, 7)), abs=1)
        page.locator("#nodes").tap(position=spot(page, (7, 5)))
        expect(page.locator("#facts")).to_contain_text("Floorupper")

        page.get_by_role("searchbox").fill("bel")
        page.locator("#rows button").tap()
        expect(page.get_by_role("button", name="ground")).to_have_attribute("aria-pressed", "true")
        expect(page.locator("html")).to_have_attribute("data-theme", "dark")
        page.locator("#theme").tap()
        expect(page.locator("html")).to_have_attribute("data-theme", "light")
        assert TOKEN.split()[0] not in daemon.log


def test_among_two_thousand_nodes_one_is_found_and_a_moved_anchor_stands_out(tmp_path, browser):
    network = make_network("square", 2000, anchors=40)
    moved = next(iter(network.anchors))
    anchors = {**network.anchors, moved: np.add(network.anchors[moved], 4.0)}
    port, log = free_port(), Simulation(network).measure()
    with Site(tmp_path, anchors, map={"listen": port}) as site:
        for source, target, distance in zip(log.sources, log.targets, log.ranges, strict=True):
            site.send(source, {"target": target, "range": float(distance)})
        site.run(2)
        with open_map(browser, port) as page:
            expect(page.locator("#rest")).to_have_text("and 1,900 more")
            expect(page.locator("#rows bdi").first).to_have_text(moved)
            expect(page.locator("#warnings")).to_contain_text(moved)
            wait_for(lambda: is_painted(page, anchors[moved]))
            scale = inside(page, "view.scale")
            page.get_by_role("searchbox").fill(network.ids[1234])
            page.keyboard.press("Enter")
            expect(page.locator("#name")).to_have_text(network.ids[1234])
            assert inside(page, "view.scale") > 3 * scale
            assert math.dist(inside(page, "[view.x, view.y]"), network.positions[1234]) < 1.0
