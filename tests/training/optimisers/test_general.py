"""Assertions, weights and networks."""

import numpy as np
import pytest
from scipy.optimize import isotonic_regression, lsq_linear
from sklearn.datasets import load_digits

import symderive


@pytest.mark.parametrize(
    ("assertion", "low", "high"), [("w >= 0", 0, np.inf), ("-1 < w < 0.5", -1, 0.5), ("w <= 9", -np.inf, 9)]
)
def test_bounds_hold_in_the_datas_own_units(with_loss, rng, assertion, low, high):
    X = rng.normal(size=(60, 3)) * [1, 100, 0.1] + [0, 1e6, 0]
    y = (X - X.mean(0)) @ [-2, 0.01, 3] + rng.normal(size=60) / 10
    fit = symderive.train(symderive.parse(with_loss("(z - y)**2", more=f"assert {assertion}")), X, y)
    peer = lsq_linear(X - X.mean(0), y - y.mean(), (low, high), "bvls")
    assert fit.converged
    assert fit.params["w"] == pytest.approx(peer.x, abs=1e-7)
    assert ((low <= fit.params["w"]) & (fit.params["w"] <= high)).all()
    assert any("boundary" in note for note in fit.notes) == peer.active_mask.any()


def test_an_increasing_vector_is_isotonic_regression(rng):
    Y = rng.normal([1, 3, 2, 5, 4.5, 7], 0.1, size=(20, 6))
    model = symderive.parse("y: Real[K]\nm: Param[K]\nassert increasing(m)\nloss = sum((m - y)**2)")
    fit = symderive.train(model, None, Y)
    assert fit.converged
    assert fit.params["m"] == pytest.approx(isotonic_regression(Y.mean(axis=0)).x, rel=1e-7)
    assert (np.diff(fit.params["m"]) > 0).all()


@pytest.mark.parametrize("units", [[1, 1, 1], [1e4, 1e4, 1e4], [1, 300, 0.01]])
def test_a_positive_definite_matrix_is_the_covariance(rng, units):
    X = (rng.normal(size=(80, 3)) @ rng.normal(size=(3, 3)) + 5) * units
    model = symderive.parse(
        "x: Input[D]\nmu: Param[D]\nS: Param[D, D]\nassert positive_definite(S)\n"
        "loss = (logdet(S) + (x - mu) @ inv(S) @ (x - mu)) / 2"
    )
    fit, S = symderive.train(model, X, errors="likelihood"), np.cov(X.T, bias=True)
    assert fit.converged
    np.testing.assert_allclose(fit.params["S"], S, rtol=1e-7)
    np.testing.assert_allclose(
        fit.standard_errors["S"] ** 2, (np.outer(S.diagonal(), S.diagonal()) + S**2) / 80, rtol=1e-6
    )


@pytest.mark.parametrize("l2", [0, 0.1])
@pytest.mark.parametrize("model", ["linear", "logistic", "softmax", "huber", "hinge", "negative_binomial"])
def test_a_weight_of_two_is_a_repeated_row(overlapping, rng, model, l2):
    (X, y), weights = overlapping, rng.integers(1, 4, 200)
    y = y * rng.geometric(0.2, 200) if model == "negative_binomial" else y
    weighted = symderive.train(model, X + 3, y, weights=weights, l2=l2)
    repeated = symderive.train(model, np.repeat(X + 3, weights, axis=0), np.repeat(y, weights), l2=l2)
    assert weighted.converged
    assert weighted.objective == pytest.approx(repeated.objective, rel=1e-5 if model == "hinge" else 1e-12)


def test_a_large_network_stops_when_it_levels_off():
    X, y = load_digits(return_X_y=True)
    fit = symderive.train(symderive.load("mlp", settings={"H": 32}), X[::2], y[::2])
    assert (fit.converged, fit.doubts) == (False, ())
    assert "levelled off" in fit.notes[-1]
    assert len(fit.history) < 100
    assert np.mean(fit.predict(X[1::2]) == y[1::2]) > 0.93
