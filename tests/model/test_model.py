"""The measurement model, against quadrature and finite differences."""

from itertools import pairwise

import numpy as np
import pytest
from scipy.integrate import quad

from localizer.model.factor import Factor, linearize
from localizer.model.mixture import loss
from localizer.model.radio import distance_of, initial_model, predict


def test_the_mixture_is_a_density_and_its_weight_is_positive():
    radio = initial_model()[0]
    parts = pairwise([-np.inf, -1, 0, 1, 10, np.inf])
    areas = [quad(lambda e: np.exp(-loss(radio, e, 0.1, 0.5)[0]), *part)[0] for part in parts]
    assert sum(areas) == pytest.approx(1, abs=1e-4)
    assert all(loss(radio, e, 0.1, 0.5)[2] > 0 for e in (-1e5, -3.0, 0.0, 0.3, 3.0, 1e5))


@pytest.mark.parametrize("kind", [0, 1])
def test_undoing_the_calibration_leaves_no_error(kind):
    radio = initial_model()[kind]
    radio.calibration = 0.4 * (kind == 0), 0.07, 0.1
    for reading in (1.0, 8.0, 300.0):
        d = distance_of(radio, reading, 0.05)
        assert predict(radio, reading, d, 0.05)[0] == pytest.approx(0, abs=1e-4)


@pytest.mark.parametrize("kind", [0, 1])
def test_the_jacobian_matches_central_differences(kind):
    radio, f = initial_model()[kind], Factor.zeros(1)[0]
    f.reading = 6.0

    def error(unknowns):
        radio.calibration = unknowns[3:]
        linearize(radio, f, *unknowns[:3])
        return f.error

    at = np.array([3.0, -4.0, 1.0, 0.2, 0.05, 0.1])
    slopes = [(error(at - step) - error(at + step)) / 2e-6 for step in 1e-6 * np.eye(6)]
    error(at)
    assert slopes == pytest.approx([*f.slope * f.direction, 1.0, f.by_scale, f.by_bend], rel=1e-5)
