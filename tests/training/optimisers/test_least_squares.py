from fractions import Fraction

import numpy as np
import pytest
import sympy
from sklearn.linear_model import Ridge

from symderive.training.optimisers.extended import dot

NO_BIAS = "x: Input[D]\ny: Real\nw: Param[D]\nz = w @ x\nloss = 3*(y - z)**2"


def rational_solution(A, y):
    """The normal equations, solved without rounding."""
    A, y = (sympy.Matrix(values.tolist()).applyfunc(lambda v: sympy.Rational(float(v))) for values in (A, y))
    return (A.T * A).LUsolve(A.T * y)


@pytest.mark.parametrize("noise", [0, 1e4])
def test_raw_powers_get_every_digit(fit, rng, noise):
    x = np.linspace(3, 9, 30)
    X = x[:, None] ** np.arange(1, 10)
    y = X @ rng.normal(size=9) + 1 + noise * rng.normal(size=30)
    solution, exact = fit("linear", X, y), rational_solution(np.column_stack([X, np.ones(30)]), y)
    found, low = (np.append(part["w"], part["b"]) for part in (solution.params, solution.remainder))
    assert (solution.converged, solution.optimizer, solution.notes) == (True, "exact", ())
    assert found == pytest.approx(np.array(exact, float).ravel(), rel=1e-13, abs=0)
    assert low == pytest.approx(0, abs=1e-15 * abs(found).max())


def test_the_remainder_holds_further_digits(fit, rng):
    X = 1e6 + rng.normal(size=(20, 2))
    y = rng.normal(size=20)
    solution, exact = fit(NO_BIAS, X, y), rational_solution(X, y)
    for high, low, value in zip(solution.params["w"], solution.remainder["w"], exact, strict=True):
        assert abs((sympy.Rational(high) + sympy.Rational(low)) / value - 1) < 1e-20


@pytest.mark.parametrize("shape", [(50, 4), (10, 40), (300_000, 4)])
def test_a_raw_penalty_is_ridge_regression(fit, rng, shape):
    X = rng.normal(size=shape) * np.geomspace(0.01, 100, shape[1]) + 1
    y = X[:, 0] + rng.normal(size=len(X))
    solution, peer = fit("linear", X, y, l2=0.1, standardize=False), Ridge(0.1 * len(X), solver="svd").fit(X, y)
    assert solution.params["w"] == pytest.approx(peer.coef_, rel=1e-7)
    assert solution.params["b"] == pytest.approx(peer.intercept_, rel=1e-7)


def test_a_multiple_of_the_squared_error_is_weighed_against_the_penalty(fit, rng):
    X, y = rng.normal(size=(30, 3)), rng.normal(size=30)
    expected = np.linalg.solve(6 * X.T @ X / 30 + 0.5 * np.eye(3), 6 * X.T @ y / 30)
    assert fit(NO_BIAS, X, y, l2=0.5, standardize=False).params["w"] == pytest.approx(expected, rel=1e-12)


def test_several_targets(fit, rng):
    X, Y = 1e5 + rng.normal(size=(30, 3)), rng.normal(size=(30, 2))
    model = "x: Input[D]\ny: Real[K]\nW: Param[K, D]\nb: Param[K]\nz = W @ x + b\nloss = sum((z - y)**2)"
    assert pytest.approx(np.linalg.lstsq(X - X.mean(0), Y)[0], rel=1e-9) == fit(model, X, Y).params["W"].T


def test_a_dot_product_in_twice_the_precision(rng):
    a, b = rng.normal(size=(2, 500)) * np.exp(rng.normal(size=(2, 500)))
    high, low = dot((a, 0 * a), (b, 0 * b), axis=0)
    exact = sum(Fraction(u) * Fraction(v) for u, v in zip(a, b, strict=True))
    assert abs(Fraction(high) + Fraction(low) - exact) < 1e-28 * (abs(a) @ abs(b))


def test_a_raw_penalty_on_more_columns_than_rows_in_wild_units(fit, rng):
    X, y = rng.normal(size=(3, 7)) * [1e12, 1e6, 1e3, 1, 1, 1, 1e-6], rng.normal(size=3)
    X[:, 2] = X[:, 0] / 2**30
    # In 3·mean(r²) + ‖w‖²/2, the penalty is seven more rows of a least-squares problem.
    exact = rational_solution(np.vstack([X, np.sqrt(3 / 6) * np.eye(7)]), np.append(y, np.zeros(7)))
    w = np.array(exact, float).ravel()
    optimum = 3 * np.mean((X @ w - y) ** 2) + w @ w / 2
    assert fit(NO_BIAS, X, y, l2=1, standardize=False).objective == pytest.approx(optimum, rel=1e-9)
