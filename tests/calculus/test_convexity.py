import pytest

import symderive
from symderive.calculus.convexity import Bends


def shown_convex(model):
    return Bends(model.graph, model.params).known[model.loss].convex


@pytest.mark.parametrize("name", ["linear", "logistic", "softmax", "poisson", "hinge", "probit", "label_smoothing"])
def test_convex_models_are_recognised(name):
    assert shown_convex(symderive.load(name))


@pytest.mark.parametrize(
    "loss",
    ["(yhat - y)**2", "y*log(yhat)", "z**3", "(z**2 - 1)**2", "-log(1 + z**2)", "exp(-z**2)", "b*z", "sqrt(abs(z))"],
)
def test_no_other_loss_is(loss):
    assert not shown_convex(symderive.load("logistic", loss=loss))
