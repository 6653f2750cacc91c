import json
import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from localizer.base.ids import id_key, id_problem
from localizer.io.mqtt.packets import MAX_PAYLOAD_BYTES
from localizer.io.mqtt.ranges import MAX_BATCH, REASONS, RangeParser

GOOD = {"target": "a1", "range": 4.21}


def parse(payload, source="tag", **options):
    """Return the ranges found and the reasons given."""
    reasons = []
    parser = RangeParser(lambda reason, _: reasons.append(reason), **options)
    parser.parse(source, payload if isinstance(payload, bytes) else json.dumps(payload).encode())
    return parser.take(), reasons


def test_reads_every_field_and_ignores_other_keys():
    found, reasons = parse({**GOOD, "sigma": 0.1, "t": 1.8e9, "rssi": [-80]}, " Tag ")
    assert (found.sources, found.targets, reasons) == (["Tag"], ["a1"], [])
    assert [*found.ranges, *found.sigma, *found.t] == [4.21, 0.1, 1.8e9]


@pytest.mark.parametrize("more", [{"sigma": None}, {"sigma": 0}, {"t": None}, {"t": "noon"}])
def test_optional_fields_may_be_blank(more):
    found, _ = parse({**GOOD, **more})
    assert math.isnan(found.sigma[0]) and math.isnan(found.t[0])


def test_a_numbered_target_is_the_same_node_as_its_text():
    assert parse({"target": 17, "range": 1})[0].targets == ["17"]
    assert parse({"target": 17, "range": 1}, "17")[1] == ["self_range"]


@pytest.mark.parametrize("distance", [-1, -0.04, 0, 100_000])
def test_the_bounds_are_readings(distance):
    assert list(parse({"target": "a1", "range": distance})[0].ranges) == [distance]


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b'{"target": "a1", "range": NaN}', "bad_range"),
        (b'{"target": "a1", "range": Infinity}', "bad_range"),
        (b'{"target": "a1", "range": inf}', "malformed"),
        (b'{"target": "a1", "range": 1e999}', "bad_range"),
        (b'{"target": "a1", "range": 1' + b"0" * 400 + b"}", "bad_range"),
        (b'{"target": "a1", "range": -4500}', "bad_range"),
        (b'{"target": "a1", "range": true}', "malformed"),
        (b'{"target": "a1", "range": "4.2"}', "malformed"),
        (b'{"target": "a1", "range": 1, "sigma": -1}', "bad_sigma"),
        (b'{"target": "a1", "range": 1, "sigma": NaN}', "bad_sigma"),
        (b'{"target": "a1", "range": 1, "t": NaN}', "malformed"),
        (b'{"target": "a\xff", "range": 1}', "malformed"),
        (b'{"target": "a1", "ran', "malformed"),
        (b'{"target": ["a1"], "range": 1}', "malformed"),
        (b'{"target": "a/1", "range": 1}', "bad_id"),
        (b'{"target": "a\\n1", "range": 1}', "bad_id"),
        (b'{"target": "' + b"a" * 129 + b'", "range": 1}', "bad_id"),
        (b'{"target": " TAG", "range": 1}', "self_range"),
        (b"", "malformed"),
        (b"[" * 100_000, "malformed"),
        (b" " * (MAX_PAYLOAD_BYTES + 1), "too_large"),
        ({"ranges": [GOOD] * (MAX_BATCH + 1)}, "batch_too_long"),
    ],
    ids=lambda value: ascii(value)[:50],
)
def test_bad_input_is_dropped_with_its_reason(payload, reason):
    found, reasons = parse(payload)
    assert (len(found), reasons) == (0, [reason])


def test_one_bad_entry_does_not_spoil_its_batch():
    found, reasons = parse({"ranges": [GOOD, None, {"target": "a2", "range": -9}, GOOD]})
    assert (found.targets, reasons) == (["a1", "a1"], ["malformed", "bad_range"])


def test_ids_are_rewritten_before_anyone_sees_them():
    blamed = []
    parser = RangeParser(lambda _, source: blamed.append(source), lambda i: i.replace("key", "x"))
    parser.parse("key1", b'{"target": "key2", "range": 1}')
    parser.parse("key3", b"{")
    found = parser.take()
    assert (found.sources, found.targets, blamed) == (["x1"], ["x2"], ["x3"])


scalars = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4)
anything = st.recursive(scalars, lambda inner: st.lists(inner, max_size=2), max_leaves=3)
entries = anything | st.fixed_dictionaries(
    {"target": st.sampled_from(["a", "TAG", "é"]) | anything, "range": st.floats(-2, 9) | anything},
    optional=dict.fromkeys(("sigma", "t", "rssi", "signal_strength"), anything),
)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(entries, max_size=5))
def test_every_entry_is_kept_sound_or_counted(batch):
    found, reasons = parse({"ranges": batch})
    assert len(found) + len(reasons) == len(batch)
    assert set(reasons) <= set(REASONS)
    assert all(-1 <= distance <= 1e5 for distance in found.ranges)
    assert not any(sigma <= 0 or math.isinf(sigma) for sigma in found.sigma)
    assert not any(id_problem(target) or id_key(target) == "tag" for target in found.targets)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.integers(0, 40), st.integers(0, 4), st.binary(max_size=4), st.text(max_size=3))
def test_a_spliced_message_is_kept_or_counted(at, cut, splice, source):
    whole = json.dumps({**GOOD, "t": 1.8e9}).encode()
    found, reasons = parse(whole[:at] + splice + whole[at + cut :], source)
    assert len(found) + len(reasons) == 1


@pytest.mark.parametrize(
    ("fields", "distance", "marked"),
    [
        ({"rssi": -59}, 1, True),
        ({"rssi": -86.0, "range": None, "signal_strength": False}, 10, True),
        ({"rssi": -86, "range": 4}, 4, False),
        ({"rssi": -86, "range": 4, "signal_strength": True}, 4, True),
        ({"range": 4, "signal_strength": 1}, 4, True),
        ({"range": 4, "signal_strength": -67}, 4, False),
    ],
)
def test_rssi_stands_in_for_a_range_that_is_not_given(fields, distance, marked):
    found, _ = parse({"target": "a1", **fields})
    assert (found.ranges.tolist(), found.signal_strength.tolist()) == ([distance], [marked])


@pytest.mark.parametrize("rssi", [0, 127, -151, math.nan, -(10**400)], ids=lambda v: str(v)[:5])
def test_an_rssi_that_is_no_reading_is_dropped(rssi):
    found, reasons = parse({"target": "a1", "rssi": rssi})
    assert (len(found), reasons) == (0, ["bad_rssi"])
