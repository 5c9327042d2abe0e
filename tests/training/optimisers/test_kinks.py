import numpy as np
import pytest
from scipy.optimize import LinearConstraint, linprog, minimize
from sklearn.datasets import load_breast_cancer, load_iris
from sklearn.svm import SVC

# Each loss is the highest of some lines offset + slope·z.
PIECES = {
    "maximum(0, 1 - sign(y)*z)": lambda y: [(0 * y, 0 * y), (1 + 0 * y, -np.sign(y))],
    "maximum(0.9*(y - z), 0.1*(z - y))": lambda y: [(0.9 * y, -0.9 + 0 * y), (-0.1 * y, 0.1 + 0 * y)],
    "relu(abs(z - y) - 0.5)": lambda y: [(0 * y, 0 * y), (y - 0.5, -1 + 0 * y), (-y - 0.5, 1 + 0 * y)],
}


def programme(X, pieces, l2):
    """The least mean of t + (l2/2)‖w‖², with each t above its row's lines."""
    (N, D), A = X.shape, np.column_stack([X, np.ones(len(X))])
    lines = np.vstack([np.hstack([slope[:, None] * A, -np.eye(N)]) for _, slope in pieces])
    limits = -np.concatenate([offset for offset, _ in pieces])
    cost, penalty = np.append(np.zeros(D + 1), np.full(N, 1 / N)), np.append(np.full(D, l2), np.zeros(N + 1))
    linear = linprog(cost, A_ub=lines, b_ub=limits, bounds=(None, None))
    if not l2:
        return linear.fun
    return minimize(
        lambda v: (cost @ v + penalty @ v**2 / 2, cost + penalty * v),
        linear.x,
        jac=True,
        constraints=LinearConstraint(lines, ub=limits),
        options={"ftol": 1e-13, "maxiter": 1000},
    ).fun


@pytest.fixture
def table(rng):
    X = rng.normal(size=(60, 4)) * [1, 10, 0.1, 1] + 2
    return X, (X - 2) @ [1, 0.1, 5, 0] + rng.standard_t(2, size=60)


@pytest.mark.parametrize("optimizer", ["auto", "newton", "lbfgs"])
@pytest.mark.parametrize("l2", [0, 0.05])
@pytest.mark.parametrize("loss", PIECES)
def test_the_optimum_of_a_linear_or_quadratic_programme(fit, with_loss, table, loss, l2, optimizer):
    X, y = table
    solution = fit(with_loss(loss), X, y, l2=l2, standardize=False, optimizer=optimizer)
    assert solution.converged
    assert solution.objective == pytest.approx(programme(X, PIECES[loss](y), l2), rel=1e-5)


def test_hinge_matches_libsvm(fit):
    X, y = load_breast_cancer(return_X_y=True)
    Z, signs = (X - X.mean(0)) / X.std(0), 2.0 * y - 1
    peer = SVC(kernel="linear", C=1 / (0.01 * len(X)), tol=1e-9).fit(Z, signs)
    optimum = np.maximum(0, 1 - signs * peer.decision_function(Z)).mean() + 0.005 * (peer.coef_**2).sum()
    assert fit("hinge", X, signs, l2=0.01).objective == pytest.approx(optimum, rel=1e-5)
    assert fit("hinge", X, signs).objective == pytest.approx(0, abs=1e-9)


def test_huber_in_large_units_is_nearly_the_absolute_error(fit, table):
    X, y = table
    solution, least = fit("huber", X, 1e7 * y), programme(X, [(y, -1 + 0 * y), (-y, 1 + 0 * y)], 0)
    assert solution.converged
    assert solution.objective == pytest.approx(1e7 * least, rel=1e-5)


def test_huber_ends_where_its_gradient_is_zero(fit, table):
    X, y = table
    p = fit("huber", X, y).params
    slopes = (X @ p["w"] + p["b"] - y).clip(-1, 1)
    assert np.append(slopes @ X, slopes.sum()) == pytest.approx(0, abs=1e-6)


def test_a_hinge_over_many_classes(fit):
    X, y = load_iris(return_X_y=True)
    head = "x: Input[D]\ny: OneHot[K]\nW: Param[K, D]\nb: Param[K]\nz = W @ x + b\n"
    A, classes = np.column_stack([X, np.ones(150)]), np.eye(3)
    lines = np.vstack(
        [np.hstack([((k - classes[y])[:, :, None] * A[:, None]).reshape(150, -1), -np.eye(150)]) for k in classes]
    )
    cost = np.append(np.zeros(15), np.full(150, 1 / 150))
    optimum = linprog(cost, A_ub=lines, b_ub=(classes[y] - 1).T.ravel(), bounds=(None, None)).fun
    solution = fit(head + "loss = max(z + 1 - y) - y @ z", X, y)
    assert solution.converged
    assert solution.objective == pytest.approx(optimum, rel=1e-5)


def test_too_few_rounds_are_not_convergence(fit, table):
    X, y = table
    assert not fit("hinge", X, np.sign(y), epochs=1).converged


def test_a_target_far_from_zero_is_fitted_as_closely(fit, with_loss, table):
    X, y = table
    loss = "maximum(0.9*(y - z), 0.1*(z - y))"
    assert fit(with_loss(loss), X, y + 1e9).objective == pytest.approx(programme(X, PIECES[loss](y), 0), rel=1e-4)
