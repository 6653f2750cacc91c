"""Compiling, or loading, every kernel before it is needed."""

import numpy as np

from localizer.engine.localizer import Localizer
from localizer.engine.locate import locate


def warm_up() -> None:
    """Run a toy site in which nodes join, rest and walk, another whose tag leaps about, and a
    network that can fold."""
    rng = np.random.default_rng(0)
    points = rng.uniform(0, 10, (9, 2))
    ids = np.array([f"n{row}" for row in range(len(points))])
    anchors = dict(zip(ids[:4].tolist(), points[:4].tolist(), strict=True))
    engine = Localizer(anchors)
    engine.add(["stranger"], ids[:1], [1.0], 0)
    for t in range(16):
        points[-1, 0] += 2.0 * (3 < t < 7)
        first, second = np.triu_indices(len(points) - (t == 0), 1)
        ranges = np.linalg.norm(points[first] - points[second], axis=1)
        engine.add(ids[first], ids[second], ranges + rng.normal(0, 0.05, len(ranges)), t)
        engine.step(t)
    engine = Localizer(anchors)
    for t, place in enumerate(points[4:7]):
        engine.add(["tag"] * 4, ids[:4], np.linalg.norm(points[:4] - place, axis=1), t)
        engine.step(t)
    engine.add(["phone"] * 4, ids[:4], [3.0] * 4, 3.0, signal_strength=True)
    engine.step(3.0)
    # A strip of triangles folds at every link.
    points = np.array([(5.0 * (k // 2), 5.0 * (k % 2)) for k in range(12)])
    first, second = np.array(
        [(i, j) for i in range(12) for j in range(i + 1, min(i + 4 - i // 8, 12))]
    ).T
    locate(first, second, np.linalg.norm(points[first] - points[second], axis=1))
