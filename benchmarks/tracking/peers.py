"""The peer: one calibrating Kalman filter over all tags, tuned on the truth, and its RTS smoother.

It starts at the true positions. Its state is each tag's position and velocity, then a common
offset, a scale error and an offset for each radio. A miss beyond three sigmas is discounted.
"""

from itertools import product

import numba
import numpy as np

from benchmarks.scoring import rms

# The density of the acceleration, its share upward, the sigma of a range, and the prior sigmas of
# the common offset, the scale and each radio's offset.
_PRIORS = [(0, 0, 0), (0.3, 0, 0), (0.3, 0.02, 0), (0.3, 0, 0.03), (0.3, 0, 0.1), (0.3, 0.02, 0.1)]
SETTINGS = [
    np.array([q, upward, sigma, *priors])
    for q, upward, sigma, priors in product(
        (0.01, 0.1, 1, 10), (1, 0.03), (0.05, 0.15, 0.5, 2), _PRIORS
    )
]
_SMOOTHED = 12  # of the filter's best settings are tried with the smoother


@numba.njit(cache=True)
def _advance(x, P, densities, dt):
    count = len(densities)
    for p in range(count):
        x[p] += dt * x[count + p]
        P[p] += dt * P[count + p]
    for p in range(count):
        v = count + p
        P[:, p] += dt * P[:, v]
    for p, q in enumerate(densities):
        v = count + p
        P[p, p], P[v, v] = P[p, p] + q * dt**3 / 3, P[v, v] + q * dt
        P[p, v] = P[v, p] = P[p, v] + q * dt**2 / 2


@numba.njit(cache=True)
def _kalman(t, ends, ranges, anchors, first, cycles, setting, smooth):
    (tags, dim), count = first.shape, first.size
    common, size = 2 * count, 2 * count + 2 + tags + len(anchors)
    densities = np.array([setting[0] * (setting[1] if p % dim == 2 else 1.0) for p in range(count)])
    x, P, H = np.zeros(size), np.eye(size) * setting[5] ** 2, np.zeros(size)
    x[:count], P[common, common], P[common + 1, common + 1] = (
        first.ravel(),
        setting[3] ** 2,
        setting[4] ** 2,
    )
    for p in range(count):
        P[p, p], P[count + p, count + p] = 0.1, 0.25
    means, covariances = np.empty((len(cycles), size)), np.empty((len(cycles) * smooth, size, size))
    points, now, r = np.concatenate((first, anchors)), t[0], 0
    for c in range(len(cycles)):
        while r < len(t) and t[r] <= cycles[c]:
            _advance(x, P, densities, t[r] - now)
            (i, j), now, points[:tags], H[:] = ends[r], t[r], x[:count].reshape(tags, dim), 0.0
            along = points[i] - points[j]
            d, stretch = np.sqrt(along @ along) + 1e-9, 1 + x[common + 1]
            H[common], H[common + 1], H[common + 2 + i], H[common + 2 + j] = 1.0, d, 1.0, 1.0
            miss = ranges[r] - d - H @ x
            for node, sign in ((i, stretch / d), (j, -stretch / d)):
                if node < tags:
                    H[node * dim : (node + 1) * dim] = sign * along
            gain = P @ H
            S = H @ gain + setting[2] ** 2
            S *= max(abs(miss) / (3 * np.sqrt(S)), 1.0) ** 3
            for a in range(size):
                x[a] += gain[a] * miss / S
                for b in range(size):
                    P[a, b] -= gain[a] * gain[b] / S
            r += 1
        _advance(x, P, densities, cycles[c] - now)
        now, means[c] = cycles[c], x
        if smooth:
            covariances[c] = P
    for c in range(len(covariances) - 2, -1, -1):
        dt, x, P, carried = (
            cycles[c + 1] - cycles[c],
            means[c].copy(),
            covariances[c].copy(),
            covariances[c].copy(),
        )
        carried[:count] += dt * carried[count:common]
        _advance(x, P, densities, dt)
        means[c] += carried.T @ np.linalg.solve(P + 1e-12 * np.eye(size), means[c + 1] - x)
    return means[:, :count].copy().reshape(len(cycles), tags, dim)


def tuned(run):
    """Return the least RMSE that any setting gives the filter, and the smoother."""

    def error(setting, smooth):
        anchors = np.array(list(run.anchors.values()), float)
        found = _kalman(
            run.t, run.ends, run.ranges, anchors, run.truth[0], run.cycles, setting, smooth
        )
        return rms(run.errors(found, run.axes))

    settings = [setting for setting in SETTINGS if run.truth.shape[2] == 3 or setting[1] == 1]
    errors = [error(setting, False) for setting in settings]
    return min(errors), min(error(settings[k], True) for k in np.argsort(errors)[:_SMOOTHED])
