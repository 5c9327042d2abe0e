import numpy as np
import pytest

import symderive
from symderive.training.data import Data
from symderive.training.optimisers.options import Options
from symderive.training.solving import solve


@pytest.fixture
def fit():
    """Solve for a built-in's name or a model's text. Integer targets are class labels."""

    def run(model, X, y, *, names=(), weights=None, **options):
        kernel = symderive.compile(symderive.parse(model) if "\n" in model else model)
        sizes = {"D": X.shape[-1], "K": int(y.max()) + 1 if y.ndim == 1 else y.shape[1]}
        return solve(kernel, Data({"x": X, "y": y}, sizes, weights, names), Options(**options))

    return run


@pytest.fixture
def with_loss():
    """The text of a model with one score, z = w @ x + b."""

    def text(loss, domain="Real", more=""):
        return f"x: Input[D]\ny: {domain}\nw: Param[D]\nb: Param\n{more}\nz = w @ x + b\nloss = {loss}\n"

    return text


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def overlapping(rng):
    """Two classes that no plane separates."""
    X = rng.normal(size=(200, 3))
    return X, (X @ [1, -2, 0.5] + rng.logistic(size=200) > 0.3).astype(float)
