from dataclasses import replace

import numpy as np
import pytest

import symderive
from symderive.algebra.leaves import Entry
from symderive.algebra.numeric import Point
from symderive.algebra.subscripts import EXAMPLES
from symderive.calculus.batch import batched, with_examples
from symderive.calculus.forward import diagonal, differentiated, jvp, tangent_of
from symderive.calculus.judge import Judge, Numeric
from symderive.calculus.reverse import vjp
from symderive.syntax.claims import derived_named
from symderive.syntax.letters import Letters
from symderive.syntax.views import best_line

RIDGE = "X: Input[N, D]\ny: Real[N]\nw: Param[D]\nc: Const = 0.1\nloss = norm(X @ w - y)**2 / 2 + c/2 * norm(w)**2"


def loaded(model):
    return symderive.parse(model) if "\n" in model else symderive.load(model)


@pytest.mark.parametrize(
    ("model", "name", "formula"),
    [
        ("softmax", "d_yhat_by_z", "diag(yhat) - outer(yhat, yhat)"),
        ("softmax", "dd_z", "diag(yhat) - outer(yhat, yhat)"),
        ("logistic", "dd_w", "yhat * (1 - yhat) * outer(x, x)"),
        ("linear", "dd_w_b", "x"),
        ("mlp", "d_z_by_a", "W2 * (1 - h**2)"),
        (RIDGE, "dd_w", "X.T @ X + c * eye(D)"),
    ],
)
def test_a_jacobian_or_a_hessian_has_its_known_form(model, name, formula):
    model = loaded(model)
    wanted = derived_named(name, model)
    assert str(best_line(wanted, differentiated(model.program, wanted)[wanted], Letters(model)).right) == formula


@pytest.mark.parametrize(
    ("model", "name"),
    [
        ("mlp", "dd_W1"),
        ("mlp", "dd_W1_W2"),
        ("softmax", "dd_yhat_by_z"),
        ("layer_norm", "d_xhat_by_x"),
        ("conv2d", "d_out_by_x"),
        ("gaussian", "dd_Sigma"),
        ("gaussian", "dd_mu_Sigma"),
        ("rnn", "d_h_by_b"),
        ("rnn", "dd_b"),
        ("word2vec", "dd_E"),
    ],
)
def test_any_second_derivative_agrees_with_differences(model, name):
    model = symderive.load(model)
    wanted = derived_named(name, model)
    program = differentiated(model.program, wanted)
    assert wanted in program
    assert isinstance(Judge(program).lines(), Numeric)


def test_a_direction_gives_the_hessians_product_with_it():
    model, rng = symderive.parse(RIDGE), np.random.default_rng(0)
    X, y, w = (model.quantities[name] for name in "Xyw")
    values = {X: rng.normal(size=(4, 3)), y: rng.normal(size=4), w: rng.normal(size=3), tangent_of(w): [1.0, -2, 0.5]}
    program = jvp(vjp(model.program, [w]), [w.adjoint], {w: Entry(tangent_of(w))})
    found = Point.of(program, {"N": 4, "D": 3}, values).floats(Entry(tangent_of(w.adjoint)), w.shape)
    assert np.allclose(found, (values[X].T @ values[X] + 0.1 * np.eye(3)) @ values[tangent_of(w)])


def test_the_diagonal_of_the_softmax_hessian():
    model = symderive.load("softmax")
    square = derived_named("dd_z", model)
    program, name = diagonal(differentiated(model.program, square), square)
    assert str(best_line(name, program[name], Letters(model)).right) == "yhat * (1 - yhat)"


def test_batching_before_the_sweep_sums_over_examples_and_after_it_does_not():
    model, rng = symderive.load("linear"), np.random.default_rng(0)
    x, y, w, b = (model.quantities[name] for name in "xywb")
    X, Y, weights = rng.normal(size=(2, 5)), rng.normal(size=5), rng.normal(size=2)
    values = {with_examples(x): X, with_examples(y): Y, w: weights, b: 0.5}
    each = X * (weights @ X + 0.5 - Y)

    def value(program, quantity):
        return Point.of(replace(program, output=None), {"D": 2, EXAMPLES: 5}, values).floats(
            Entry(quantity), quantity.shape
        )

    assert np.allclose(value(vjp(batched(model.program, [x, y]), [w]), w.adjoint), each.sum(axis=1))
    assert np.allclose(value(batched(vjp(model.program, [w]), [x, y]), with_examples(w.adjoint)), each)
