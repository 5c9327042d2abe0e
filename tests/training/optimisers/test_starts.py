import numpy as np
import pytest

from symderive.errors import ModelError

WELSCH = "1 - exp(-(z - y)**2 / 2)"
TUKEY = "where(abs(z - y) <= 4, 1 - (1 - ((z - y)/4)**2)**3, 1)"


@pytest.mark.parametrize("optimizer", ["auto", "newton", "adam"])
@pytest.mark.parametrize("level", [0, 20, 200])
@pytest.mark.parametrize("loss", [WELSCH, TUKEY, "minimum((z - y)**2, 9)"])
def test_a_loss_that_is_flat_far_away_starts_near_the_data(fit, with_loss, rng, loss, level, optimizer):
    X = rng.normal(size=(300, 2))
    y = X @ [100, -30] + level + 0.3 * rng.normal(size=300)
    y[:45] += 5000
    solution = fit(with_loss(loss), X, y, optimizer=optimizer)
    assert solution.converged
    assert np.append(solution.params["w"], solution.params["b"]) == pytest.approx([100, -30, level], abs=0.1)


def test_textbook_descent_on_a_plateau_has_not_converged(fit, with_loss, rng):
    X = rng.normal(size=(50, 2))
    assert not fit(with_loss(WELSCH), X, X[:, 0] + 200, optimizer="gd", lr=0.1, standardize=False).converged


def test_a_loss_that_is_flat_everywhere_is_refused(fit, with_loss, overlapping):
    with pytest.raises(ModelError, match="flat at every"):
        fit(with_loss("where(z*y > 0, 0, 1)", "Sign"), overlapping[0], 2 * overlapping[1] - 1)


FACTORISATION = """H: Size = 2\nx: Input[D]\ny: Real\nw: Param[D]\nb: Param\nV: Param[H, D]
z = b + w @ x + (sum((V @ x)**2) - sum(V**2 @ x**2)) / 2\nloss = (z - y)**2"""


def with_score(score):
    return f"x: Input[D]\ny: Real\nw: Param[D]\nb: Param\nz = {score}\nloss = (z - y)**2"


@pytest.mark.parametrize("optimizer", ["auto", "gd"])
@pytest.mark.parametrize(
    ("model", "truth"),
    [
        (FACTORISATION, lambda X: 1 + X[:, 0] + 2 * X[:, 1] * X[:, 2]),
        (with_score("w @ x + b**2"), lambda X: X @ [1, -2, 3] + 4),
        (with_score("(w**2) @ x + b"), lambda X: X @ [1, 2, 3] - 4),
        (with_score("b * (w @ x)"), lambda X: X @ [1, -2, 3]),
    ],
)
def test_a_parameter_with_no_gradient_at_zero_still_moves(fit, rng, model, truth, optimizer):
    X = rng.normal(size=(100, 3))
    assert fit(model, X, truth(X), optimizer=optimizer).objective < 1e-6


def test_a_saddle_in_some_entries_is_left(fit, rng):
    X = rng.normal(size=(100, 3))
    # The first entry of v has no gradient at zero, though the others have.
    model = "x: Input[D]\ny: Real\nv: Param[D]\nz = v @ maximum(x, 0) + v**2 @ minimum(x, 0)\nloss = (z - y)**2"
    X[:, 0] = -abs(X[:, 0])
    solution = fit(model, X, np.maximum(X, 0) @ [2, 1, 1] + np.minimum(X, 0) @ [4, 1, 1])
    assert solution.converged
    assert abs(solution.params["v"]) == pytest.approx([2, 1, 1])


def test_balanced_classes_still_start_at_zero(fit, rng):
    solution = fit("logistic", rng.normal(size=(8, 2)), np.tile([0.0, 1], 4), optimizer="gd", lr=0.1, epochs=1)
    assert solution.history[0] == pytest.approx(np.log(2), rel=1e-14)
