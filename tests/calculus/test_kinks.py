import numpy as np
import pytest

import symderive
from symderive.calculus.kinks import MEETING, kinks


def model(lines):
    return symderive.parse(f"x: Param[D]\na: Const = 0.25\n{lines}\nloss = sum(h)")


@pytest.mark.parametrize(
    ("lines", "at", "left", "right"),
    [
        ("h = maximum(0, x) + a * minimum(0, x)", 0, 0.25, 1),
        ("n = -x; p = relu(x); q = relu(n); h = p - a * q", 0, 0.25, 1),
        ("h = relu(x) - relu(-2 * x) / 2", 0, 1, 1),
        ("h = relu(x) - abs(x) / 2", 0, 0.5, 0.5),
        ("h = where(x > 0, x, 0) + where(x < 0, a * x, 0)", 0, 0.25, 1),
        ("h = where(x >= 0, 1 + x, 1 + x**2) - relu(x)", 0, 0, 0),
        ("h = relu(x) + minimum(0, a * (exp(x) - 1))", 0, 0.25, 1),
        ("h = maximum(x, 2 * x) + minimum(x, 2 * x)", 0, 3, 3),
        ("h = minimum(abs(x), 1)**2 / 2 + relu(abs(x) - 1)", 1, 1, 1),
        ("h = sign(x) * log1p(abs(x))", 0, 1, 1),
    ],
)
def test_where_kinks_meet_the_slope_lies_between_those_on_either_side(lines, at, left, right):
    _, gradients = symderive.compile(model(lines)).loss_and_grad(x=np.full(2, float(at)))
    assert ((left <= gradients["x"]) & (gradients["x"] <= right)).all()
    assert MEETING in kinks(model(lines))


@pytest.mark.parametrize("lines", ["h = relu(x)", "h = abs(x) + abs(-x)", "h = relu(x) + relu(2 * x) + relu(x - 1)"])
def test_a_kink_on_its_own_has_slope_0(lines):
    _, gradients = symderive.compile(model(lines)).loss_and_grad(x=np.zeros(2))
    assert not gradients["x"].any()
    assert MEETING not in kinks(model(lines))
