"""`solve` and `replay` with a site's settings, and the plan view in every command."""

import csv
import math
import os
from pathlib import Path

import pytest

import localizer
from localizer.service import engine as service_engine
from tests.support.daemon import write_anchors
from tests.support.room import ANCHORS

TALL = {name: (*place, 0.5 + 2.5 * (k % 3)) for k, (name, place) in enumerate(ANCHORS.items())}
SITE = 'site = "lab"\nanchors = "anchors.csv"\n'
ZONES = """
[[zones]]
name = "=west, side"
polygon = [[0, 0], [5, 0], [5, 9], [0, 9]]
[[zones]]
name = "east"
polygon = [[5, 0], [11, 0], [11, 9], [5, 9]]
"""
WEST = "'=west, side"  # as a spreadsheet must see it
GROUND = '[[floors]]\nname = "ground"\nheight = [0, 3]\n'
UPPER = '[[floors]]\nname = "upper"\nheight = [3, 6]\n'


def write_site(settings, anchors=ANCHORS, path=((3, 2),), folder=Path()):
    """Write a site, and a log of a tag that is at each point of `path` for a second."""
    (folder / "site.toml").write_text(SITE + settings)
    write_anchors(folder / "anchors.csv", anchors)
    rows = [
        f"{t},tag,{name},{math.dist(place, there)}\n"
        for t, place in enumerate(path)
        for name, there in anchors.items()
    ]
    Path("ranges.csv").write_text("t,source,target,range\n" + "".join(rows))


def tag_rows(result):
    return [row for row in result.rows if row["id"] == "tag"]


def test_replay_names_zones_and_writes_their_events(cli):
    write_site("interval = 2\nstale_after = 5\n" + ZONES, path=[(2 + t / 2, 4) for t in range(13)])
    with open("ranges.csv", "a") as file:
        file.write("40,a1,a2,11.045\n")
    rows = tag_rows(cli("replay ranges.csv -c site.toml --events events.csv"))
    assert list(rows[0])[5:] == ["accuracy", "moving", "vx", "vy", "zone", "floor"]
    assert [row["t"] for row in rows[:3]] == ["0", "2", "4"]
    assert [rows[k]["zone"] for k in (1, 6, -1)] == [WEST, "east", ""]
    with open("events.csv") as file:
        events = [row for row in csv.DictReader(file) if row["id"] == "tag"]
    told = [(event["event"], event["zone"]) for event in events]
    assert told == [("enter", WEST), ("leave", WEST), ("enter", "east"), ("leave", "east")]
    assert events[2]["t"] == next(row["t"] for row in rows if row["zone"] == "east")


def test_smoothing_keeps_the_rows_and_needs_no_time_to_find_the_velocity(cli):
    write_site(ZONES, path=[(1 + t / 2, 4) for t in range(18)])
    live, smooth = (tag_rows(cli(f"replay ranges.csv -c site.toml {o}")) for o in ("", "--smooth"))
    assert [row["t"] for row in smooth] == [row["t"] for row in live]
    assert (smooth[0]["zone"], smooth[-1]["zone"]) == (WEST, "east")
    assert float(live[0]["vx"]) == 0 and float(smooth[0]["vx"]) == pytest.approx(0.5, abs=0.2)


def test_solve_names_the_floor_and_keeps_to_a_nodes_height(cli):
    rule = '[[nodes]]\nmatch = "t*"\nheight = [4.1, 4.1]\n'
    write_site(rule + ZONES + GROUND + UPPER, TALL, [(8, 5, 4)])
    result = cli("solve ranges.csv -c site.toml")
    Path("found.csv").write_text(result.out)
    (tag,) = tag_rows(result)
    assert (tag["z"], tag["zone"], tag["floor"]) == ("4.1000", "east", "upper")
    assert tag_rows(cli("solve ranges.csv --anchors found.csv"))[0]["status"] == "anchor"


def test_options_override_the_file_and_their_paths_start_here(cli):
    Path("etc").mkdir()
    write_site("interval = 2\n", path=[(3, 2)] * 3, folder=Path("etc"))
    write_anchors(Path("moved.csv"), {name: (x + 100, y) for name, (x, y) in ANCHORS.items()})
    rows = tag_rows(cli("replay ranges.csv -c etc/site.toml --interval 1 --anchors moved.csv"))
    assert [row["t"] for row in rows] == ["0", "1", "2"]
    assert float(rows[-1]["x"]) == pytest.approx(103, abs=0.05)
    assert rows[-1]["zone"] == rows[-1]["floor"] == ""


@pytest.mark.parametrize("command", ["solve", "replay"])
def test_no_secret_is_needed_and_no_state_is_touched(cli, command):
    write_site(
        '[mqtt]\nurl = "mqtts://127.0.0.1:1"\nusername = "me"\npassword_file = "absent"\n'
        'ca_file = "absent"\n[map]\nlisten = "0.0.0.0:8464"\n'  # its token would come from systemd
        'plan = { image = "absent.png", width = 9 }\n'
    )
    before = sorted(os.listdir())
    assert tag_rows(cli(f"{command} ranges.csv -c site.toml"))[0]["status"] == "located"
    assert sorted(os.listdir()) == before


@pytest.mark.parametrize(
    ("settings", "options", "message"),
    [
        ("", "--events events.csv", "--events needs zones"),
        (ZONES, "--events out.csv -o ./out.csv", "two results"),
        (ZONES, "--events anchors.csv", "is also an input"),
        ("", "-o site.toml", "is also an input"),
        ("intervall = 2", "", "site.toml:3: unknown key"),
        (GROUND + UPPER, "--dim 2", "a plan view gives no z"),
    ],
)
def test_bad_input_ends_in_one_line(cli, settings, options, message):
    write_site(settings, TALL, [(3, 2, 1)])
    assert message in cli(f"replay ranges.csv -c site.toml {options}").refusal


@pytest.mark.parametrize("command", ["solve", "replay"])
def test_rssi_gives_what_its_ranges_give_when_they_are_marked(cli, command):
    write_site("")
    marked = cli(f"{command} ranges.csv -c site.toml --signal-strength")
    rows = [
        f"0,tag,{name},{-59 - 27 * math.log10(math.dist((3, 2), there))}\n"
        for name, there in ANCHORS.items()
    ]
    Path("rssi.csv").write_text("t,source,target,rssi\n" + "".join(rows))
    assert cli(f"{command} rssi.csv -c site.toml").rows == marked.rows
    assert cli(f"{command} ranges.csv -c site.toml").rows != marked.rows


@pytest.mark.parametrize("command", ["solve", "replay"])
def test_a_plan_view_has_no_z_and_is_drawn(cli, command):
    write_site(ZONES, TALL, [(3, 2, 1)])
    for site in ("--anchors anchors.csv --plot plan.svg", "-c site.toml"):
        (tag,) = tag_rows(cli(f"{command} ranges.csv --dim 2 {site}"))
        assert tag["x"] and "z" not in tag and "vz" not in tag
    assert "<svg" in Path("plan.svg").read_text()


@pytest.mark.parametrize(
    "line",
    [
        "solve ranges.csv --anchors anchors.csv --dim 2 --height 0 3",
        "replay ranges.csv --anchors anchors.csv --dim 2 --height 0 3",
        "solve ranges.csv -c site.toml",
        "replay ranges.csv -c site.toml",
        "check -c site.toml",
    ],
)
def test_a_plan_view_hands_the_engine_every_height(cli, monkeypatch, line):
    class Reached(Exception):
        pass

    def engine(*_, **arguments):
        raise Reached(arguments)

    write_site('dim = 2\n[[nodes]]\nmatch = "t*"\nheight = [1, 1]\n' + GROUND, TALL, [(3, 2, 1)])
    for name in ("locate", "Localizer"):
        monkeypatch.setitem(vars(localizer), name, engine)
    monkeypatch.setattr(service_engine, "Localizer", engine)
    with pytest.raises(Reached) as reached:
        cli(line)
    (given,) = reached.value.args
    assert (given["anchors"], given["dim"], given["height"]) == (TALL, 2, (0, 3))
    assert list(given["node_heights"]) == [("t*", (1, 1))] * ("-c" in line)
