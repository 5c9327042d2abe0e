import numpy as np
import pytest
from scipy.optimize import linprog
from sklearn.datasets import load_iris


def separable(X, y):
    """Whether some direction lowers no row's margin over any other class and raises one: a linear programme."""
    A, classes = np.column_stack([X, np.ones(len(X))]), np.eye(y.max() + 1)
    margins = np.vstack([((classes[y] - other)[:, :, None] * A[:, None]).reshape(len(A), -1) for other in classes])
    return linprog(-margins.sum(axis=0), A_ub=-margins, b_ub=np.zeros(len(margins)), bounds=(-1, 1)).fun < -1e-6


def says_separable(solution):
    return any("separable" in note for note in solution.notes)


def test_the_verdict_agrees_with_a_linear_programme(fit, rng):
    verdicts = []
    for trial in range(60):
        N, D, K = rng.choice([20, 60, 200]), rng.choice([1, 2, 5]), rng.choice([2, 3])
        X = rng.normal(size=(N, D)) if trial % 3 else rng.standard_t(2, size=(N, D)).round()
        y = (X @ rng.normal(size=(D, K)) * rng.choice([1, 4, 20]) + rng.gumbel(size=(N, K))).argmax(axis=1)
        y[:K] = np.where(np.bincount(y, minlength=K) > K, y[:K], np.arange(K))
        solution = fit("softmax", X, y, l2=0)
        verdicts.append(separable(X, y))
        assert (says_separable(solution), solution.converged) == (verdicts[-1], not verdicts[-1]), trial
    assert 10 < sum(verdicts) < 50


@pytest.mark.parametrize("model", ["softmax", "mlp"])
def test_by_default_a_small_penalty_is_added_and_stated(fit, model):
    X, y = load_iris(return_X_y=True)
    solution = fit(model, X, y)
    assert solution.converged
    assert says_separable(solution)
    assert f"{solution.l2:g}" in solution.notes[0]
    assert solution.objective == fit(model, X, y, l2=solution.l2).objective


@pytest.mark.parametrize("options", [{"l2": 0}, *({"optimizer": name} for name in ("gd", "adam", "newton", "lbfgs"))])
def test_no_penalty_is_added_against_the_users_word(fit, options):
    solution = fit("softmax", *load_iris(return_X_y=True), **options)
    assert (solution.l2, solution.converged, says_separable(solution)) == (0, False, True)


@pytest.mark.parametrize(
    ("loss", "infinite"),
    [
        ("exp(-y*z)", True),
        ("maximum(-y*z, 0) + log1p(exp(-abs(z)))", True),
        ("(1 - sigmoid(y*z))**2", True),
        ("maximum(0, 1 - y*z)", False),
        ("maximum(0, 1 - y*z)**2", False),
        ("0.9*softplus(-y*z) + 0.1*softplus(y*z)", False),
    ],
)
def test_the_loss_decides_and_not_the_data_alone(fit, with_loss, rng, loss, infinite):
    X = rng.normal(size=(80, 2))
    solution = fit(with_loss(loss, "Sign"), X, np.sign(X @ [1, 2]))
    assert (says_separable(solution), solution.l2 > 0, solution.converged) == (infinite, infinite, True)


@pytest.mark.parametrize("overlap", [1e-2, 1e-5])
def test_one_overlapping_pair_is_enough_for_a_finite_optimum(fit, overlap):
    x = np.array([-3, -2, -1, overlap, -overlap, 1, 2, 3])
    solution = fit("logistic", x[:, None], np.repeat([0.0, 1], 4))
    assert (solution.converged, solution.l2, solution.notes) == (True, 0, ())


def test_a_far_outlier_is_not_separation(fit, overlapping):
    X, y = overlapping
    expected = fit("logistic", X[1:], y[1:]).params["w"]
    X[0, 0], y[0] = 1e8, 1
    solution = fit("logistic", X, y)
    assert solution.notes == ()
    assert solution.params["w"] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("rows", [200, 60_000])
def test_a_rare_category_of_one_class(fit, rng, rows):
    X = rng.normal(size=(rows, 3))
    y = (X[:, 0] + rng.logistic(size=rows) > 0).astype(float)
    X[:, 2] = np.isin(np.arange(rows), np.flatnonzero(y)[:2])
    assert says_separable(fit("logistic", X, y))


def test_a_group_of_zero_counts(fit):
    solution = fit("poisson", np.repeat([[0.0], [1]], 4, axis=0), np.array([1.0, 3, 0, 2, 0, 0, 0, 0]), l2=0)
    assert not solution.converged
    assert "no finite optimum" in solution.notes[0]


@pytest.mark.parametrize("spoiled", [False, True])
def test_a_rare_category_among_thousands_of_weights(fit, rng, spoiled):
    X, y = rng.normal(size=(3000, 110)), np.arange(3000) % 10
    X[:, 0] = 0
    X[: 10 if spoiled else 9, 0] = rng.uniform(1, 255, 10 if spoiled else 9)
    solution = fit("softmax", X, y)
    assert (says_separable(solution), solution.converged) == (not spoiled, True)


def test_a_scale_free_loss_does_not_make_classes_separable(fit, rng):
    X = rng.normal(size=(400, 3))
    model = """x: Input[D]\ny: OneHot[K]\nW: Param[K, D]\nb: Param[K]\nz = W @ x + b
loss = -sum(y * log(softmax(2 * z / (norm(z) + 1e-7))))"""
    solution = fit(model, X, (2 * X + rng.gumbel(size=X.shape)).argmax(axis=1))
    assert not says_separable(solution)
    assert "keeps falling" in solution.notes[0]
