import numpy as np
import pytest

from symderive.errors import ModelError

WELSCH = "1 - exp(-(z - y)**2 / 2)"
TUKEY = "where(abs(z - y) <= 4, 1 - (1 - ((z - y)/4)**2)**3, 1)"


@pytest.mark.parametrize("optimizer", ["auto", "newton", "adam"])
@pytest.mark.parametrize("level", [0, 200])
@pytest.mark.parametrize("loss", [WELSCH, TUKEY])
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
