import csv
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from localizer.cli import COMMANDS
from localizer.io.files import read_anchors, write_anchors
from tests.support.daemon import ROOT

ROOM = [(0, 0), (11, 1), (10, 8), (1, 9), (5, -1), (7, 10)]


def write_room(tags, shift=(0, 0), extra=""):
    anchors = {f"a{number}": np.add(place, shift) for number, place in enumerate(ROOM)}
    with open("anchors.csv", "w") as file:
        write_anchors(file, anchors)
    rows = [
        f'"{tag}",a{number},{math.dist(place, anchor):.4f}\n'
        for tag, place in tags.items()
        for number, anchor in enumerate(ROOM)
    ]
    Path("ranges.csv").write_text("source,target,range\n" + "".join(rows) + extra, "utf-8")


def by_id(result):
    return {row["id"]: row for row in result.rows}


def place(row):
    return [float(row[axis]) for axis in "xyz" if axis in row]


def test_help_lists_every_command_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "localizer", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=ROOT, check=True)
    assert all(f"\n  {name} " in done.stdout for name in COMMANDS)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert imported.isdisjoint(["numpy", "numba", "pydantic", "rich", "paho"])


@pytest.mark.parametrize("layout", ["square", "cube"])
def test_a_simulated_network_is_placed_at_its_truth(cli, layout):
    assert cli(f"simulate -o . --layout {layout} --nodes 50 --degree 18 --prune").code == 0
    result = cli("solve ranges.csv --anchors anchors.csv")
    truth = read_anchors("truth.csv").positions
    errors = [math.dist(place(row), truth[row["id"]]) for row in result.rows]
    assert len(errors) == len(truth)
    assert np.median(errors) < 0.2
    assert "8 anchor" in result.err


def test_map_coordinates_keep_their_centimetres(cli):
    write_room({"tag": (3, 2)}, shift=(500_000, 4_600_000))
    tag = by_id(cli("solve ranges.csv --anchors anchors.csv"))["tag"]
    assert math.dist(place(tag), (500_003, 4_600_002)) < 0.01


def test_glitches_are_counted_and_an_unplaced_node_has_empty_cells(cli):
    write_room({"tag": (3, 2)}, extra="lonely,a0,3\ntag,a1,-4500\ntag,TAG,1\n")
    result = cli("solve ranges.csv --anchors anchors.csv")
    assert result.out.startswith("id,status,x,y,accuracy\n")
    assert "\nlonely,unlocated,,,\n" in result.out
    assert "Skipped 1 range: impossible" in result.err
    assert "Skipped 1 range: self" in result.err
    assert "Need another link: lonely" in result.err


def test_the_output_is_an_anchors_file_and_its_ids_stay_text(cli):
    tags = {"=1*1": (3, 2), "Küche, $x^$": (6, 6)}
    write_room(tags, extra="lonely,a0,3\n")
    assert cli("solve ranges.csv --anchors anchors.csv -o survey.csv --plot survey.png").code == 0
    with open("survey.csv", encoding="utf-8") as file:
        assert "'=1*1" in [row["id"] for row in csv.DictReader(file)]
    frozen = read_anchors("survey.csv")
    assert frozen.positions.keys() == {*tags, *read_anchors("anchors.csv").positions}
    assert by_id(cli("solve ranges.csv --anchors survey.csv"))["'=1*1"]["status"] == "anchor"
    assert Path("survey.png").read_bytes().startswith(b"\x89PNG")


def test_a_result_with_no_position_can_still_be_drawn(cli):
    Path("ranges.csv").write_text("source,target,range\na,b,3\n")
    assert len(cli("solve ranges.csv --plot empty.svg").rows) == 2
    assert "<svg" in Path("empty.svg").read_text()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--anchors missing.csv", "missing.csv: cannot be read"),
        ("--anchors ranges.csv", "ranges.csv:1: found no header"),
        ("--anchors anchors.csv --dim 3", "anchors.csv: the anchors have 2 coordinates"),
        ("--height 0 2", "this site is 2-D"),
        ("--dim 3 --height 2 0", "lower bound first"),
        ("-o ranges.csv", "is also an input"),
        ("--anchors anchors.csv -o ./anchors.csv", "is also an input"),
        ("-o nowhere/out.csv", "folder that exists"),
        ("--plot picture.doc", ".png"),
    ],
)
def test_bad_input_ends_in_one_line_and_harms_no_file(cli, options, message):
    write_room({"tag": (3, 2)})
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert message in cli(f"solve ranges.csv {options}").refusal
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_simulate_takes_a_layout_from_a_file_and_replaces_none_unasked(cli):
    write_room({})
    assert "exists" in cli("simulate -o .").refusal
    assert cli("simulate -o sim --layout anchors.csv --anchors 3 --reach 20").code == 0
    assert read_anchors("sim/truth.csv") == read_anchors("anchors.csv")
    assert Path("sim/ranges.csv").read_text().count("\n") == 1 + 15
