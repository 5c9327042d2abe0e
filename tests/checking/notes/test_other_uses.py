"""The same reader behind claims, `models NOTES` and `derive -e`."""

import numpy as np
import pytest

import symderive
from symderive.checking.notes.expressions import model_of_expression
from symderive.checking.notes.models import model_in
from symderive.syntax.latex.documents import read_document


@pytest.mark.parametrize(
    ("claim", "verdict"),
    [
        (r"\frac{\partial L}{\partial W} = (\hat{y} - y) x^T", "right"),
        ("∂L/∂W = (ŷ − y)xᵀ", "right"),
        ("∂L/∂zₖ = ŷₖ − yₖ", "right"),
        ("dW = (y_hat - y) @ x.T", "right"),
        ("dL/dW = outer(yhat - y, x)", "right"),
        (r"$\nabla_{\mathbf W} \mathcal L = \frac{\partial L}{\partial z} \mathbf x^\top$", "right"),
        (r"\frac{\partial \hat y_i}{\partial z_j} = \hat y_i (\delta_{ij} - \hat y_j)", "right"),
        (r"\nabla^2_z L = \mathrm{diag}(\hat y) - \hat y \hat y^T", "right"),
        (r"\partial L / \partial W_{ki} = (y_k - \hat y_k) x_i", "wrong"),
        ("dL/dW = x (yhat - y)^T", "wrong"),
    ],
)
def test_claims_in_any_spelling(claim, verdict):
    assert symderive.verify("softmax", claims=[claim]).verdict == verdict


def test_a_claim_with_a_strange_name_is_refused():
    with pytest.raises(symderive.SymderiveError, match="the model has no p"):
        symderive.verify("softmax", claims=[r"\partial L / \partial b = p - y"])


def test_a_cost_over_examples_becomes_the_loss_of_one(tmp_path):
    text = r"$h_\theta(x) = \sigma(\theta^T x)$ $$J = -\frac1m \sum_{i=1}^m y^{(i)} \log h(x^{(i)})"
    text += r" + (1 - y^{(i)}) \log(1 - h(x^{(i)}))$$"
    (tmp_path / "paper.md").write_text(text)
    model = model_in(read_document(tmp_path / "paper.md"))
    assert "y: Binary" in model.source
    x, y, theta = np.array([[1.0, 2.0], [0.5, -1.0]]), np.array([1.0, 0.0]), np.array([0.3, -0.2])
    p = 1 / (1 + np.exp(-x @ theta))
    loss, grads = symderive.compile(model).loss_and_grad(x=x, y=y, theta=theta)
    assert loss == pytest.approx(-np.mean(y * np.log(p) + (1 - y) * np.log(1 - p)))
    assert grads["theta"] == pytest.approx(x.T @ (p - y) / 2)


@pytest.mark.parametrize(
    ("text", "ranks"),
    [
        ("x @ A @ x", {"x": 1, "A": 2}),
        ("norm(A @ x - b)**2 + lam * sum(x**2)", {"A": 2, "x": 1, "b": 1, "lam": 0}),
        ("log(1 + exp(-y * (w @ x + b)))", {"w": 1, "x": 1, "b": 0, "y": 0}),
        ("x**2 * sin(x)", {"x": 0}),
        (r"\|Ax - b\|^2", {"A": 2, "x": 1, "b": 1}),
    ],
)
def test_shapes_of_an_expression(text, ranks):
    model = model_of_expression(text, ["x"])
    assert {quantity.name: len(quantity.shape) for quantity in model.program.inputs} == ranks
    assert [quantity.name for quantity in model.params] == ["x"]
