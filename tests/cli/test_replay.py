import csv
import math
import random
from pathlib import Path

import numpy as np
import pytest

from localizer.base.errors import InputError
from localizer.engine.replay import cycle_times

REPLAY = "replay ranges.csv --anchors anchors.csv"


@pytest.fixture
def log(cli):
    """The header and the rows of 20 s of a network with a walking tag."""
    assert cli("simulate -o . --nodes 20 --tags 1 --duration 20 --interval 0.5").code == 0
    header, *rows = Path("ranges.csv").read_text().splitlines(keepends=True)
    return header, rows


def time_of(row):
    return float(row.partition(",")[0])


def test_a_walking_tag_is_followed_and_drawn(cli, log):
    rows = cli(f"{REPLAY} --interval 0.5 --plot tracks.svg").rows
    assert list(rows[0]) == ["t", "id", "status", "x", "y", "accuracy", "moving", "vx", "vy"]
    with open("track.csv") as file:
        truth = {row["t"]: (float(row["x"]), float(row["y"])) for row in csv.DictReader(file)}
    walked = [row for row in rows if row["id"] == "tag0" and float(row["t"]) > 3]
    errors = [math.dist((float(row["x"]), float(row["y"])), truth[row["t"]]) for row in walked]
    assert len(errors) == 34
    assert np.median(errors) < 0.5
    speeds = [math.hypot(float(r["vx"]), float(r["vy"])) for r in walked if r["moving"] == "true"]
    assert len(speeds) > 17 and 0.5 < np.median(speeds) < 2
    assert {row["moving"] for row in rows if row["status"] == "anchor"} == {"false"}
    assert "track of tag0" in Path("tracks.svg").read_text()


def test_the_output_is_the_same_again_and_for_rows_out_of_order(cli, log):
    header, rows = log
    expected = cli(REPLAY).rows
    late = {t: random.Random(t).random() for t in map(time_of, rows)}
    Path("ranges.csv").write_text(header + "".join(sorted(rows, key=lambda r: late[time_of(r)])))
    assert cli(REPLAY).rows == expected


def test_a_cycle_uses_no_later_range(cli, log):
    header, rows = log
    whole = cli(REPLAY).rows
    Path("ranges.csv").write_text(header + "".join(row for row in rows if time_of(row) <= 10))
    assert cli(REPLAY).rows == [row for row in whole if float(row["t"]) <= 10]


def test_a_gap_of_years_costs_only_the_cycles_until_all_is_stale(cli, log):
    header, rows = log
    again = [f"{time_of(row) + 1.8e9},{row.partition(',')[2]}" for row in rows]
    Path("ranges.csv").write_text(header + "".join(rows + again))
    statuses = {}
    for row in cli(f"{REPLAY} --stale-after 5").rows:
        statuses.setdefault(int(row["t"]), set()).add(row["status"])
    assert list(statuses) == [*range(1, 27), *range(1_800_000_001, 1_800_000_021)]
    assert statuses[26] <= {"anchor", "stale", "unlocated"}
    assert "located" in statuses[1_800_000_020]


def test_cycles_fall_on_multiples_of_the_interval_and_cover_the_log():
    assert cycle_times(np.array([0.2, 0.6]), 0.2, 60).tolist() == [0.2, 0.4, 0.6]
    assert cycle_times(np.array([-0.5, 1.01]), 1, 60).tolist() == [0, 1, 2]
    assert cycle_times(np.array([1.8e9 + 0.3]), 0.1, 60).tolist() == [1.8e9 + 0.3]


def test_too_many_cycles_are_refused_before_any_is_run():
    with pytest.raises(InputError, match="Raise --interval"):
        cycle_times(np.arange(0, 1e6, 30.0), 0.01, 60)
