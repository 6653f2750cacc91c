"""Senders' clocks that are wrong, drift or step, and backlogs."""

import json
import math
from itertools import pairwise

import numpy as np
import pytest

from localizer.base.rangelog import RangeLog
from localizer.io.mqtt import offsets
from localizer.io.mqtt.stamps import Stamper
from localizer.service import clock as site_clock
from localizer.service.clock import SiteClock
from tests.places.site import Site, box
from tests.support.room import ranges_from

DAY, EPOCH = 86_400, 1.8e9
ROOM = {"a1": (0, 0), "a2": (20, 0), "a3": (20, 15), "a4": (0, 15)}
ZONES = [box("west", 0, 0, 10, 15), box("east", 10, 0, 20, 15)]


def stamped(measured, arrivals, claimed, cycle=1.0):
    """Return the stamp that each range gets, with a cycle after each arrival and while any wait."""
    stamper, stamps = Stamper(1e-8), np.full(len(measured), np.nan)
    due = np.floor(arrivals / cycle) + 1
    for turn in np.unique(due[:, None] + np.arange(4 / cycle)):
        rows = np.flatnonzero(due == turn)
        ids = {"sources": ["tag"] * len(rows), "targets": ["a1"] * len(rows)}
        log = RangeLog(t=claimed[rows], ranges=rows * 1.0, sigma=rows * np.nan, **ids)
        log = stamper.stamp(log, arrivals[rows], turn * cycle, EPOCH)
        stamps[log.ranges.astype(int)] = log.t
    return stamps


CLOCKS = {
    "right": lambda t: EPOCH + t,
    "25 s slow": lambda t: EPOCH + t - 25,
    "5 s fast": lambda t: EPOCH + t + 5,
    "a year fast": lambda t: EPOCH + t + 365 * DAY,
    "uptime": lambda t: t + 3,
    "milliseconds": lambda t: (EPOCH + t) * 1000,
    "stuck": lambda t: 1234 + 0 * t,
    "gains 2%": lambda t: EPOCH + 1.02 * t,
    "loses 0.1%": lambda t: EPOCH + 0.999 * t,
    "steps 5 s back": lambda t: EPOCH + t - 5 * (t > t.mean()),
    "steps a day back": lambda t: EPOCH + t - DAY * (t > t.mean()),
    "steps 5 s on": lambda t: EPOCH + t + 5 * (t > t.mean()),
    "is set at last": lambda t: t + 3 + EPOCH * (t > t.mean()),
    "restarts": lambda t: t + 3 - t.mean() * (t > t.mean()),
}


@pytest.mark.parametrize("period", [0.25, 1, 120])
@pytest.mark.parametrize("clock", CLOCKS)
def test_a_range_gets_its_true_time_whatever_its_senders_clock_does(clock, period):
    measured = 10.01 + period * np.arange(40)
    arrivals = measured + np.random.default_rng(1).uniform(0.005, 0.03, len(measured))
    errors = stamped(measured, arrivals, CLOCKS[clock](measured)) - measured
    if clock in ("milliseconds", "stuck"):  # at first, these look like a backlog and whole seconds
        errors = errors[measured > 14]
    assert np.abs(errors).max() < 0.25


def test_a_right_clock_keeps_its_exact_times_over_a_jittery_network():
    measured = 10 + 0.2 * np.arange(500)
    delays = np.random.default_rng(1).exponential(0.15, len(measured))
    stamps = stamped(measured, np.maximum.accumulate(measured + delays), EPOCH + measured)
    assert stamps == pytest.approx(measured, abs=1e-6)


def test_a_clock_that_stops_while_its_tag_sleeps_is_soon_ignored():
    measured = 10 + 600.0 * np.arange(10)
    stamps = stamped(measured, measured + 0.01, 50 + 2.0 * np.arange(10))
    assert stamps[2:] == pytest.approx(measured[2:], abs=0.05)


@pytest.mark.parametrize("cycle", [0.1, 1])
@pytest.mark.parametrize("error", [0, -25, 3600])
@pytest.mark.parametrize(("known", "pace"), [(10, 1000), (10, 3), (0, 1000), (0, 60)])
def test_a_backlog_keeps_its_order_and_spacing(known, pace, error, cycle):
    measured = 10.0 + np.arange(known + 200)
    flushed = measured[known] + 120 + (measured - measured[known]) / pace
    arrivals = np.where(measured < measured[known], measured, np.maximum(flushed, measured)) + 0.01
    stamps = stamped(measured, arrivals, EPOCH + measured + error, cycle)
    assert stamps == pytest.approx(measured, abs=0.15)


def test_a_slow_backlog_from_an_unknown_sender_keeps_its_order():
    measured = 10.0 + np.arange(120)
    stamps = stamped(measured, 130 + np.arange(120) // 10 * 1.0, EPOCH + measured)
    assert all(a < b for a, b in pairwise(stamps))


def test_old_ranges_between_fresh_ones_stay_old():
    fresh, old = 200.0 + np.arange(20), 50.0 + np.arange(100)
    measured, arrivals = np.append(fresh, old), np.append(fresh, 205.5 + old / 20 - 2.5) + 0.01
    order = arrivals.argsort()
    stamps = stamped(measured[order], arrivals[order], EPOCH + measured[order], 0.1)
    assert stamps == pytest.approx(measured[order], abs=0.06)


def test_the_senders_that_are_remembered_are_bounded_and_the_latest(monkeypatch):
    monkeypatch.setattr(offsets, "MAX_SENDERS", 100)
    stamper = Stamper(1e-8)
    for now in range(30):
        sources = ["old-timer", *(f"{now}-{k}" for k in range(40))]
        ones = np.ones(len(sources))
        log = RangeLog(t=ones * now, sources=sources, targets=sources, ranges=ones, sigma=ones)
        stamper.stamp(log, ones * now, now + 0.5, EPOCH)
        assert len(stamper._clocks.rows) < 200
    assert "old-timer" in stamper.warnings(30, EPOCH)[0]


def walker(t):
    """Round the room at 1.2 m/s. After 140 s it is well inside the east zone."""
    return 10 + 6 * math.cos(0.2 * (t - 140)), 7.5 + 6 * math.sin(0.2 * (t - 140))


def error_of(site, place):
    message = site.position("tag")
    return math.dist((message["x"], message["y"]), place)


@pytest.mark.parametrize("outage", [False, True], ids=["its own outage", "the broker's"])
@pytest.mark.parametrize("form", ["one batch", "many messages", "over several cycles"])
@pytest.mark.parametrize("error", [0, -25])
def test_a_gateway_flushes_two_minutes_of_ranges(tmp_path, form, error, outage):
    with Site(tmp_path, ROOM, zones=ZONES) as site:
        began = site.wall + error
        rounds = [ranges_from(walker(t), ROOM, t=began + t) for t in range(141)]
        for message in rounds[:20]:
            site.run(1, {"tag": message})
        if outage:
            site.disconnect()
        site.run(12, every=10)
        site.connect()
        if form == "one batch":
            site.send("tag", {"ranges": [e for message in rounds[20:] for e in message["ranges"]]})
        else:
            for number, message in enumerate(rounds[20:]):
                site.send("tag", message)
                if form == "over several cycles" and number % 40 == 20:
                    site.cycle(0.1)
        site.cycle(0.1)
        assert error_of(site, walker(140)) < 1.0
        assert site.position("tag")["zone"] == "east"
        assert len(site.site.warnings) == bool(error)


@pytest.mark.parametrize(
    "errors", [{"a1": -25}, {"a1": -5, "a3": -5}, {"a1": 7, "a2": -EPOCH + 9, "a4": 9 * DAY}]
)
def test_anchors_with_wrong_clocks_do_as_well_as_with_right_ones(tmp_path, errors, caplog):
    def follow(name, errors):
        (tmp_path / name).mkdir()
        rng = np.random.default_rng(1)
        with Site(tmp_path / name, ROOM) as site:
            for t in range(30):
                for anchor, there in ROOM.items():
                    distance = math.dist(walker(t), there) + rng.normal(0, 0.1)
                    claimed = site.wall + errors.get(anchor, 0)
                    site.send(anchor, {"target": "tag", "range": distance, "t": claimed})
                site.cycle()
            track = [(m["x"], m["y"], m["status"] == "located") for m in site.history("tag")]
            return np.array(track), site.summary["warnings"]

    (right, none), (wrong, (warning,)) = follow("right", {}), follow("wrong", errors)
    assert wrong == pytest.approx(right, abs=0.01) and wrong[-1, 2] and not none
    assert [anchor for anchor in ROOM if f"{anchor} (" in warning] == list(errors)
    assert "NTP" in warning and caplog.text.count("clocks are wrong") == 1


def test_the_warning_ends_once_the_clock_is_set(tmp_path):
    with Site(tmp_path) as site:
        for error in [-25] * 5 + [0] * 3:
            site.run(1, {"tag": ranges_from((3, 2), t=site.wall + error)})
        summaries = [json.loads(data) for topic, data in site.sent if topic.endswith("summary")]
        assert "tag (25.0 s slow)" in summaries[-4]["warnings"][0]
        assert summaries[-1]["warnings"] == []


def test_the_site_clock_remembers_its_longest_pauses():
    now = [0.0]
    clock = SiteClock(lambda: now[0], lambda: EPOCH + now[0])
    for pause in [0, 500] + [0.01] * 2 * site_clock.MAX_PAUSES:
        now[0] += pause
        clock.resume(lease=1)
        now[0] += 1
    assert len(clock.history()) == 2 * site_clock.MAX_PAUSES + 2
    assert clock.ages(np.array([0.5, clock.now()])) == pytest.approx([now[0] - 0.5, 0])
