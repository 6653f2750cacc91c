"""The filter's two steps, against a textbook Kalman filter."""

import numpy as np
import pytest

from localizer.model.factor import Factor
from localizer.model.radio import initial_model
from localizer.tracking import predict as motion
from localizer.tracking.track import LINKS, MODES, Track, start
from localizer.tracking.update import Peer, update

FREE = np.array([-np.inf, np.inf])
ANCHORS = np.array([[0.0, 0, 0], [9, 0, 0], [9, 7, 0], [0, 7, 0]])


def _textbook_predict(x, P, track, mode, dt):
    n, drag, q = len(x), motion._DRAG[mode], motion._AGILITY[mode]
    fade = np.exp(-dt * (np.linalg.norm(x[3:6]) * track.per_metre[6:n] + track.per_second[6:n]))
    F = np.diag([1, 1, 1, *[np.exp(-drag * dt)] * 3, *fade])
    Q = np.diag([0.0] * 6 + list((1 - fade**2) * track.stationary[6:n]))
    for axis in range(2):
        F[axis, axis + 3] = (1 - np.exp(-drag * dt)) / drag
        Q[np.ix_([axis, axis + 3], [axis, axis + 3])] = q * np.array(
            [[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]]
        )
    return F @ x, F @ P @ F.T + Q


@pytest.mark.parametrize("mode", range(1, MODES))
def test_a_track_held_in_one_mode_is_a_kalman_filter(mode):
    rng, track, f = np.random.default_rng(mode), Track.zeros(1)[0], Factor.zeros(1)[0]
    radio, work = initial_model()[0], motion.new_work()
    radio.blocked = radio.wild = 1e-15
    start(track, 0.0, np.array([4.0, 3.0, 0.0]), 0.1, 2, FREE)
    for step in range(1, 60):
        t, k = 0.1 * step, step % 4
        track.probabilities = np.eye(MODES)[mode]
        track.state[:] = track.means[mode]
        n = track.in_use
        x, P = track.means[mode, :n].copy(), track.covariances[mode, :n, :n].copy()
        x, P = _textbook_predict(x, P, track, mode, 0.1)
        motion.predict(track, t, 2, 100.0, FREE, work)
        f.reading = np.linalg.norm([4 + 0.5 * t, 3, 0] - ANCHORS[k]) + rng.normal(0, 0.05)
        update(track, radio, f, Peer(k, *ANCHORS[k], 0.0), 0.1**2, 0.0, FREE, x[:3].copy(), work[0])
        if step <= 4:  # each link gets its states when it is first heard
            continue
        d, link = np.linalg.norm(x[:3] - ANCHORS[k]), LINKS + 2 * list(track.peers).index(k)
        H = np.zeros(n)
        H[:3], H[6:8], H[link : link + 2] = (x[:3] - ANCHORS[k]) / d, (1, d - radio.length), 1
        gain = P @ H / (H @ P @ H + 0.1**2 + 0.05**2)
        x, P = x + gain * (f.reading - d - H[6:] @ x[6:]), P - np.outer(gain, H @ P)
        np.testing.assert_allclose(track.means[mode, :n], x, atol=1e-8)
        np.testing.assert_allclose(track.covariances[mode, :n, :n], P, atol=1e-8)
