"""Repeats, floods and limits."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from localizer.base.limits import Limits
from tests.support.rig import Rig
from tests.support.room import ANCHORS, is_at, ranges_from

DAY = 86_400
TAG = {"tag": ranges_from((3, 2))}


@pytest.fixture
def rig(tmp_path):
    with Rig(tmp_path, ANCHORS) as running:
        yield running


@pytest.mark.parametrize("lead", [-5, 0, 5])
def test_a_repeat_is_dropped_whether_the_nodes_clock_lags_or_leads(rig, lead):
    rig.run(10)
    message = ranges_from((3, 2), t=rig.wall + lead)
    rig.run(1, {"tag": message})
    assert is_at(rig.position("tag"), (3, 2))
    rig.run(8, {"tag": message})
    assert rig.metric("localizer_rejected_total", reason="repeat") == 8 * len(ANCHORS)


def test_ranges_that_arrive_together_are_not_repeats(rig):
    rig.run(2, {"tag": {"ranges": ranges_from((3, 2))["ranges"] * 5}})
    assert rig.metric("localizer_ranges_total") == 60
    assert rig.metric("localizer_rejected_total", reason="repeat") == 0


@pytest.mark.parametrize("step", [DAY, -DAY])
def test_the_gateways_clock_steps_a_day(tmp_path, step):
    with Rig(tmp_path, ANCHORS, forget_after=3600) as rig:
        rig.run(3, {**TAG, "quiet": ranges_from((5, 5))})
        rig.wall += step
        rig.sent.clear()
        for _ in range(35):
            rig.run(1, {"tag": ranges_from((8, 5), t=rig.wall - step)})  # its clock did not step
        assert is_at(rig.position("tag"), (8, 5)) and is_at(rig.position("quiet"), (5, 5))
        assert abs(rig.position("tag")["t"] - rig.wall) <= 30 and rig.history("a1")
        assert rig.summary["t"] == rig.wall


@pytest.mark.parametrize("t", [0, 1234, 1.8e9 + 365 * DAY])
def test_a_nodes_clock_is_stuck_in_1970_or_next_year(rig, t):
    rig.run(3, {"tag": ranges_from((3, 2), t=t)})
    rig.run(12, {"tag": ranges_from((8, 5), t=t)}, every=10)
    assert is_at(rig.position("tag"), (8, 5))


def test_a_full_queue_sheds_the_oldest_and_stays_current(tmp_path):
    with Rig(tmp_path, ANCHORS, limits={"queue": 120}) as rig:
        for place in [(3, 2)] * 200 + [(8, 5)] * 20:
            rig.send("tag", ranges_from(place))
            assert len(rig.site.intake) <= 120
        waiting = len(rig.site.intake)
        rig.cycle()
        assert is_at(rig.position("tag"), (8, 5))
        assert rig.metric("localizer_ranges_total") == 220 * 6
        assert rig.metric("localizer_shed_total") == 220 * 6 - waiting


def test_ranges_given_up_unread_are_still_counted(rig):
    batch = b'{"ranges": [{"target": "a1", "range": 1}, {"target": "a2", "range": 2}]}'
    topic = rig.site.topics.ranges("tag")
    rig.site.discard([(topic, batch, False)] * 3 + [(topic, None, False)])
    assert rig.metric("localizer_ranges_total") == rig.metric("localizer_shed_total") == 6
    assert rig.metric("localizer_rejected_total", reason="too_large") == 1
    assert not len(rig.site.intake)


@pytest.mark.parametrize("limit", ["nodes", "links"])
def test_ranges_past_a_limit_are_counted(tmp_path, limit):
    with Rig(tmp_path, ANCHORS, limits={limit: 20}) as rig:
        rig.run(2, TAG)
        rig.run(3, {**TAG, **{f"n{k}": ranges_from((k / 3, 5)) for k in range(30)}})
        assert rig.metric("localizer_rejected_total", reason=f"too_many_{limit}") > 0
        assert is_at(rig.position("tag"), (3, 2))


def test_a_flood_of_ids_makes_no_topics_and_harms_no_real_node(rig):
    """Forty new ids a second, until well past the point where the engine starts to let go."""
    limits, rounds = Limits(), 3 * Limits().unplaced // 400
    rig.run(2, {"quiet": ranges_from((5, 5))})
    for turn in range(rounds):
        flood = [{"target": f"x{turn}-{k}", "range": 1 + k % 9} for k in range(400)]
        rig.run(1, {**TAG, f"a{1 + turn % 6}": {"ranges": flood}}, every=10)
    rig.run(2, {"newcomer": ranges_from((8, 5))})
    assert len(rig.site.solution.ids) < 1.5 * limits.unplaced
    assert len(rig.retained) == len(ANCHORS) + 3 + 2
    assert is_at(rig.position("tag"), (3, 2)) and is_at(rig.position("newcomer"), (8, 5))
    assert rig.position("quiet")["x"] == pytest.approx(5, abs=0.05)
    assert len(rig.summary["unlocated"]) == 100


def test_visitors_that_were_placed_leave_a_bounded_number_of_topics(rig):
    limits = Limits()
    for turn in range(3 * limits.stale_visitors // 200):
        crowd = {f"v{turn}-{k}": ranges_from((1 + k % 9, 1 + k % 7)) for k in range(200)}
        rig.run(1, {**TAG, **crowd}, every=35)
    rig.run(4, TAG, every=35)
    assert limits.stale_visitors / 2 < len(rig.retained) < 1.3 * limits.stale_visitors
    assert is_at(rig.position("tag"), (3, 2))


names = st.sampled_from(["p", "P ", "q", "r", "s", "a1", "a2", "a3", "", "x/y"])
numbers = st.floats(-1, 15) | st.sampled_from([0, 1e-300, 1e5, float("nan"), 1e308])
entries = st.fixed_dictionaries({"target": names, "range": numbers}, optional={"sigma": numbers})
events = st.one_of(
    st.tuples(st.just("send"), names, st.fixed_dictionaries({"ranges": st.lists(entries)})),
    st.tuples(st.just("send"), names, st.tuples(numbers, numbers).map(ranges_from)),
    st.tuples(st.just("send"), names, st.binary(max_size=9)),
    st.tuples(st.just("cycle"), st.sampled_from([0, 0.1, 1, 70, 400])),
    st.tuples(st.just("restart")),
)


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(events, min_size=8, max_size=30), st.booleans())
def test_any_joins_leaves_and_garbage_leave_the_broker_true(tmp_path_factory, story, anchored):
    with Rig(
        tmp_path_factory.mktemp("site"), ANCHORS if anchored else None, forget_after=300
    ) as rig:
        for action, *arguments in story:
            if action == "restart":
                rig.stop()
                rig.start()
            else:
                getattr(rig, action)(*arguments)
        rig.cycle()
        solution = rig.site.solution
        for node, status in zip(solution.ids, solution.status, strict=True):
            message = rig.position(node)
            assert message.get("status", "unlocated") == status
            assert all(
                (message.get(k) is None) == (status == "unlocated") for k in ("x", "accuracy")
            )
        topics = {topic.rpartition("/")[2] for topic in rig.retained if "/positions/" in topic}
        assert topics <= set(solution.ids)
        assert rig.metric("localizer_failures_total", part="intake") == 0
        assert rig.metric("localizer_state_damaged_files") == 0


def test_site_time_stops_soon_after_the_broker_falls_silent(rig):
    rig.run(3, TAG)
    rig.clock.resume(lease=4)
    rig.run(10, every=10)
    assert rig.clock.now() == 7 and rig.position("tag")["status"] == "located"


def test_a_cycle_takes_only_committed_ranges_and_each_keeps_its_kind(rig):
    intake = rig.site.intake
    rig.send("tag", {"ranges": [{"target": "a1", "rssi": -86}, {"target": "a2", "range": 3}]})
    intake.parser.parse("tag", b'{"target": "a3", "rssi": -59}')
    first = intake.drain()
    intake.commit()
    second = intake.drain()
    assert (first.targets, first.signal_strength.tolist()) == (["a1", "a2"], [True, False])
    assert (second.targets, second.ranges.tolist()) == (["a3"], [1])
    assert first.t[0] < first.t[1] < second.t[0]


def test_a_reason_is_explained_once_in_ten_minutes(rig, caplog):
    rig.run(11, {"tag": b"{"}, every=60)
    assert caplog.text.count("Dropped input from 'tag'") == 2
