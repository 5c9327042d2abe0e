import numpy as np
import pytest
from sklearn.datasets import load_iris

from symderive.errors import DivergenceError, SymderiveError
from symderive.training.optimisers.options import Options


def gradient(X, y, theta, l2):
    """Of the logistic objective, with the bias last."""
    A = np.column_stack([X, np.ones(len(X))])
    return (1 / (1 + np.exp(-A @ theta)) - y) @ A / len(X) + l2 * np.append(theta[:-1], 0)


def flat(solution):
    return np.append(solution.params["w"], solution.params["b"])


@pytest.mark.parametrize("batch_size", [None, 64])
@pytest.mark.parametrize("momentum", [0, 0.9])
def test_gradient_descent_is_the_textbook_update(fit, overlapping, momentum, batch_size):
    X, y = overlapping[0] * 3 + 1, overlapping[1]
    theta, velocity, shuffle = np.zeros(4), 0, np.random.default_rng(7).permutation
    for _ in range(5):
        for rows in np.split(shuffle(200), [64, 128, 192]) if batch_size else [slice(None)]:
            velocity = momentum * velocity + gradient(X[rows], y[rows], theta, 0.1)
            theta = theta - 0.01 * velocity
    options = {"lr": 0.01, "epochs": 5, "momentum": momentum, "batch_size": batch_size, "seed": 7}
    solution = fit("logistic", X, y, optimizer="gd", l2=0.1, standardize=False, **options)
    assert flat(solution) == pytest.approx(theta, rel=1e-12, abs=0)
    assert (solution.converged, len(solution.history)) == (False, 6)


def test_adam_is_the_published_update(fit, overlapping):
    theta, m, v = np.zeros(4), 0, 0
    for t in range(1, 6):
        g = gradient(*overlapping, theta, 0)
        m, v = 0.9 * m + 0.1 * g, 0.999 * v + 0.001 * g**2
        theta = theta - 0.01 * m / (1 - 0.9**t) / (np.sqrt(v / (1 - 0.999**t)) + 1e-8)
    solution = fit("logistic", *overlapping, optimizer="adam", lr=0.01, epochs=5, standardize=False)
    assert flat(solution) == pytest.approx(theta, rel=1e-10)


@pytest.mark.parametrize("options", [{"optimizer": "gd"}, {"momentum": 0.9}, {"optimizer": "adam"}])
@pytest.mark.parametrize("model", ["linear", "poisson", "huber"])
def test_without_a_rate_the_objective_only_falls(fit, rng, model, options):
    X = rng.normal(3000, 1000, size=(100, 2))
    y = rng.poisson(np.exp(X[:, 0] / 1000 + 1)).astype(float)
    solution = fit(model, X, y, **options)
    assert (np.diff(solution.history) <= 0).all()
    assert solution.converged
    assert solution.objective == pytest.approx(fit(model, X, y).objective, rel=1e-8)


@pytest.mark.parametrize("optimizer", ["gd", "adam"])
def test_mini_batches_get_close_and_say_how_close(fit, optimizer):
    X, y = load_iris(return_X_y=True)
    solution = fit("softmax", X, y, l2=0.01, optimizer=optimizer, batch_size=16)
    optimum = fit("softmax", X, y, l2=0.01).objective
    assert solution.objective == pytest.approx(optimum, rel=0.01)
    assert solution.params["b"].sum() == pytest.approx(0, abs=1e-12)
    assert not solution.converged
    assert f"{optimum:.9g}" in solution.notes[0]


@pytest.mark.parametrize(("model", "lr"), [("linear", 10), ("linear", 2.1), ("poisson", 50), ("logistic", 1e4)])
def test_divergence_names_the_learning_rate(fit, overlapping, model, lr):
    with pytest.raises(DivergenceError, match=f"learning rate {lr:g}"):
        fit(model, *overlapping, optimizer="gd", lr=lr, epochs=50)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"l2": -1}, "l2"),
        ({"l2": float("nan")}, "l2"),
        ({"lr": 0}, "lr"),
        ({"epochs": 2.5}, "epochs"),
        ({"batch_size": 0}, "batch_size"),
        ({"momentum": 1}, "momentum"),
        ({"seed": -1}, "seed"),
        ({"optimizer": "sgd"}, "gd, adam"),
        ({"optimizer": "newton", "lr": 0.1}, "is for the optimizers"),
    ],
)
def test_bad_options_are_named(options, words):
    with pytest.raises(SymderiveError, match=words):
        Options(**options)
