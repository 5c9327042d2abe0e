import numpy as np
import pytest

from symderive import check_gradient


def scaled(where, factor):
    def slip(gradient, w):
        gradient[where] *= factor
        return gradient

    return slip


def diagnosis(slip, shape):
    target, point = np.random.default_rng(0).normal(size=(2, *shape))
    report = check_gradient(
        lambda w: 10 * np.sin(w - target).sum(),
        lambda w: {"w": slip(10 * np.cos(w - target), w)},
        {"w": point},
    )
    assert report.verdict == "wrong"
    return report.params["w"].diagnosis


@pytest.mark.parametrize("shape", [(4, 4), (30, 30), (3, 5)])
@pytest.mark.parametrize(
    ("slip", "words"),
    [
        (lambda g, w: -g, "The sign is flipped."),
        (lambda g, w: 2 * g, "constant factor: it is 2 times too large."),
        (lambda g, w: g / 2, "constant factor: it is 2 times too small"),
        (lambda g, w: 32 * g, "N = 32 and 1/N is missing"),
        (lambda g, w: g / 32, "N = 32 and 1/N is in excess"),
        (
            lambda g, w: -2 * g,
            "The sign is flipped, and the gradient is off by a constant factor: it is 2 times",
        ),
        (lambda g, w: 1.37 * g, "it is 1.37 times the truth"),
        (lambda g, w: g.T.reshape(g.shape), "transposed"),
        (lambda g, w: g - 0.02 * w, "proportional to w is missing, as with an L2 regulariser: add 0.02 * w"),
        (lambda g, w: g + 0.5 * np.sign(w), "L1 regulariser: subtract 0.5 * sign(w)"),
        (scaled(np.s_[2], -1), "Only row 2 is wrong: there the sign is flipped."),
        (scaled(np.s_[:, 1], 0), "Only column 1 is wrong."),
        (scaled(np.s_[1, 2], 1.234), "Only the entry w[1, 2] is wrong."),
        (lambda g, w: g.astype(int), "truncated to integers"),
        (lambda g, w: 0 * g, "The gradient is zero, but the loss depends on w."),
    ],
)
def test_a_slip_is_named(slip, words, shape):
    assert words in diagnosis(slip, shape)


@pytest.mark.parametrize("shape", [(), (4, 4), (30, 30)])
def test_no_slip_is_named_without_support(shape):
    assert diagnosis(lambda g, w: g + np.exp(w), shape) is None


def test_an_integer_parameter_is_judged_as_given():
    def grad(x):
        gradient = np.zeros_like(x)
        gradient[:] = x / 4
        return gradient

    assert check_gradient(lambda x: x @ x / 8, grad, [5.0, 7.0]).verdict == "right"
    assert "truncated to integers" in check_gradient(lambda x: x @ x / 8, grad, [5, 7]).params["x"].diagnosis


def test_a_gradient_for_an_unused_parameter_is_no_constant_factor():
    report = check_gradient(lambda a, b: a**2, lambda a, b: {"a": 2 * a, "b": b}, {"a": 1.0, "b": [1.0, 2.0]})
    assert "flat in b" in report.params["b"].diagnosis
