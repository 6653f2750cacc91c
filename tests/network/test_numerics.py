"""The solver's kernels, against finite differences and dense linear algebra."""

import numpy as np
import pytest

from localizer.model.radio import HELD, TERMS, initial_model
from localizer.network.calibrated import CalibratedGraph
from localizer.network.covariance import marginals, of_shape_alone, radius_95
from localizer.network.refine import Guess, Problem, refine
from tests.support.networks import network_of


def _network(rng, dim, n=14, anchors=4, mixed=False, heights=(-np.inf, np.inf)):
    truth = rng.uniform(0, 10, (n, dim))
    pairs = np.column_stack(np.triu_indices(n, 1))
    pairs = rng.permutation(pairs)[: int(0.75 * len(pairs))]
    m, given = len(pairs), np.full((n, dim), np.nan)
    given[:anchors] = truth[:anchors]
    distances = np.linalg.norm(truth[pairs[:, 0]] - truth[pairs[:, 1]], axis=1)
    return truth, network_of(
        pairs,
        distances + rng.normal(0, 0.05, m),
        given,
        variances=rng.uniform(0, 0.01, m),
        shares=rng.uniform(1 - 0.8 * mixed, 1, m),
        kinds=(rng.random(m) < 0.4 * mixed).astype(np.int64),
        anchor_sigmas=np.full(n, 0.05),
        heights=np.where(np.isnan(given[:, :1]), heights, (-np.inf, np.inf)),
    )


def _guess(positions, **fields):
    model = initial_model()
    for name, value in fields.items():
        model[name] = value
    return Guess(positions=positions, offsets=np.zeros(len(positions)), model=model)


def _dense(fit):
    upper = fit.problem.pattern.matrix(fit.problem.equations(fit.factored[1])[1]).toarray()
    return upper + np.triu(upper, 1).T


@pytest.mark.parametrize("dim", [2, 3])
@pytest.mark.parametrize("offsets", [False, True])
def test_the_gradient_matches_central_differences(dim, offsets):
    rng = np.random.default_rng(dim)
    truth, net = _network(rng, dim, mixed=True, heights=(-1.0, 11.0))
    net.ranges[::7] += 2.0  # so that every part of the mixture is in play
    guess = _guess(truth, offset_sigma=0.1 * offsets, growth=0.5, prior_mean=0.1, prior_sigma=0.2)
    problem = Problem(net, guess)
    at = problem.after(problem.start, rng.normal(0, 0.03, problem.pattern.size))
    steps = 1e-5 * np.eye(problem.pattern.size)
    rises = [problem.after(at, step).cost - problem.after(at, -step).cost for step in steps]
    assert problem.equations(at)[0] == pytest.approx(np.array(rises) / 2e-5, rel=1e-4, abs=1e-3)


@pytest.mark.parametrize("dim", [2, 3])
def test_marginals_match_the_dense_inverse(dim):
    truth, net = _network(np.random.default_rng(1), dim, n=25)
    fit = refine(net, _guess(truth))
    refine(net, _guess(truth + 0.3, noise=1.0))  # another fit must not disturb this one's factor
    (covariances, evidence), inverse = marginals(net, fit), np.linalg.inv(_dense(fit))
    for i in range(net.n):
        own = slice(i * dim, (i + 1) * dim)
        np.testing.assert_allclose(covariances[i], inverse[own, own], rtol=1e-6, atol=1e-12)
    terms = inverse[-TERMS:, -TERMS:]
    np.testing.assert_allclose(evidence.covariances[0], terms, rtol=1e-6, atol=1e-12)
    # Leverages add up to the number of unknowns that the links, not the priors, decide.
    assert (net.n - 4) * dim < evidence.leverages.sum() < net.n * dim + TERMS


@pytest.mark.parametrize("dim", [2, 3])
def test_a_relative_frame_has_the_covariance_of_the_shape_alone(dim):
    truth, net = _network(np.random.default_rng(2), dim, n=25, anchors=0)
    fit = refine(net, _guess(truth, prior_sigma=HELD))
    covariances = of_shape_alone(net, fit, marginals(net, fit)[0], np.zeros(net.n, bool))
    expected = np.diag(np.linalg.pinv(_dense(fit)[:-TERMS, :-TERMS], rcond=1e-5))
    np.testing.assert_allclose(np.diagonal(covariances, 0, 1, 2).ravel(), expected, rtol=0.02)


def test_relaxation_and_refinement_find_the_same_optimum_within_height_bounds():
    truth, net = _network(np.random.default_rng(3), 3)
    net.heights[4:] = truth[4:, 2:] + [0.02, 30.0]  # each node is pressed against its floor
    net.anchor_sigmas[:] = 0.0
    guess = _guess(truth, prior_sigma=HELD, noise=0.3)
    fit, relaxed = refine(net, guess, tolerance=0.001), truth.copy()
    free = np.flatnonzero(~net.is_anchor)
    CalibratedGraph(net, guess.model).relax(relaxed, free, steps=50, enough=1e-9)
    assert (fit.positions[free, 2] == net.heights[free, 0]).any()
    np.testing.assert_allclose(relaxed, fit.positions, atol=0.02)


@pytest.mark.parametrize("sigmas", [(1, 1), (1, 0.4), (1, 0.01), (1, 1, 1), (3, 1, 0.1), (2, 0, 0)])
def test_the_radius_holds_95_percent(sigmas):
    rng, dim = np.random.default_rng(3), len(sigmas)
    shape = np.linalg.qr(rng.normal(size=(dim, dim)))[0] * sigmas
    errors = np.linalg.norm(rng.normal(size=(200_000, dim)) @ shape.T, axis=1)
    assert radius_95(shape @ shape.T, dim) == pytest.approx(np.quantile(errors, 0.95), rel=0.02)
