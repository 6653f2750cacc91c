"""A short run of `python -m benchmarks.faults events`, with a real daemon and broker."""

from benchmarks.faults.delivery import withstand


def test_events_tell_one_story_through_kills_a_restart_and_a_cut(tmp_path):
    faults = [("kill", 0.0), ("cut", 2.0), ("kill", 0.5), ("restart", 0.5), ("kill", 0.0)]
    outcome = withstand(tmp_path, faults, longest_calm=0.5)
    assert outcome.story.whole and not outcome.disagreements
    assert len(outcome.story.events) > 20
