import pytest

import symderive
from symderive.calculus.structure import Structure

HEAD = "x: Input[D]; y: Real; w: Param[D]; b: Param; "


@pytest.mark.parametrize(
    ("lines", "score", "bias", "linear", "least_squares"),
    [
        ("s = x @ w + b; loss = 3 * (y - s)**2", "s", "b", True, True),
        ("u = w @ x; s = b + u; r = s - y; loss = r * r", "s", "b", True, True),
        ("yhat = w @ x + b; loss = (yhat - y)**4", "yhat", "b", True, False),
        ("s = w @ x + b; loss = -(s - y)**2", "s", "b", True, False),
        ("loss = (w @ x + b - y)**2", "z", "b", True, True),
        ("yhat = exp(-(w @ x + b)); loss = (yhat - y)**2", "z", "b", True, False),
        ("s = w @ x; loss = (s - y)**2 * exp(-b) + b", "s", None, False, False),
        ("s = w @ x; loss = softplus(s) - y * s + b", "s", None, False, False),
        ("s = w @ x + 2 * b; loss = (s - y)**2", "s", None, False, False),
        ("s = w @ x + b; loss = (s - y)**2 + b**2", None, None, False, False),
    ],
)
def test_the_last_layer(lines, score, bias, linear, least_squares):
    structure = Structure(symderive.parse(HEAD + lines), name_score=True)
    (layer,) = structure.input_layers
    found = structure.score and structure.score.name, layer.bias and layer.bias.name
    assert (*found, structure.linear, structure.least_squares) == (score, bias, linear, least_squares)
    assert structure.weights == ("w",)


@pytest.mark.parametrize("loss", ["(w @ x + b - y)**2 + w @ w", "(w @ tanh(x) + b - y)**2", "(w @ x + b * sum(x))**2"])
def test_the_input_cannot_be_rescaled_unless_it_enters_through_weights_alone(loss):
    assert Structure(symderive.parse(f"{HEAD}loss = {loss}")).input_layers == ()


def test_a_network():
    structure = Structure(symderive.load("mlp"))
    assert (structure.weights, structure.score.name, structure.hidden) == (("W1", "W2"), "z", True)
    assert structure.shift_invariant
    assert not Structure(symderive.load("mlp", loss="sum((z - y)**2)")).shift_invariant
