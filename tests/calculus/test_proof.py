import ast

import pytest

import symderive
from symderive.algebra.facts import Facts
from symderive.calculus.judge import Counterexample, Proved, judge
from symderive.calculus.proof import proves, proves_positive
from symderive.syntax.expressions import Scope
from symderive.syntax.lowering import lower

MODEL = symderive.parse("""
    y: OneHot[K]
    q: Probs[K]
    t: Binary
    z: Param[K]
    v: Param[K]
    s: Param
    A: Param[K, K]
    p = softmax(z)
    S = A @ A.T
    c = z - mean(z)
    loss = s
""")


def read(text):
    return lower(Scope(MODEL.quantities, MODEL.size_names).read(ast.parse(text, mode="eval").body))


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("softmax(z + s)", "p"),
        ("sum(p * (1 + s))", "1 + s"),
        ("sum(y * log(p))", "y @ z - logsumexp(z)"),
        ("sigmoid(-s)", "1 - sigmoid(s)"),
        ("softplus(s) - softplus(-s)", "s"),
        ("(z @ A) @ v", "z @ (A @ v)"),
        ("trace(A @ S)", "sum(A * S)"),
        ("sum(c)", "0"),
        ("y * y + t**3", "y + t"),
        ("relu(s) + relu(-s)", "abs(s)"),
        ("sqrt(s**2 + 1)**3", "(s**2 + 1) * sqrt(s**2 + 1)"),
    ],
)
def test_true_equations_are_proved(left, right):
    assert proves(read(left), read(right), Facts(MODEL.graph))
    assert isinstance(judge(read(left), read(right), MODEL.program), Proved)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("softmax(z + v)", "p"),
        ("sum(z * v)", "sum(z) * sum(v)"),
        ("A @ v", "A.T @ v"),
        ("A @ S", "S @ A"),
        ("q * q", "q"),
        ("sum(softmax(A), axis=0)", "ones(K)"),
        ("trace(softmax(A))", "1"),
        ("sqrt(s**2)", "s"),
        ("abs(s)", "s"),
        ("sum(y)", "K / 3"),
        ("p", "p * (1 + 1e-15)"),
    ],
)
def test_false_equations_are_neither_proved_nor_confirmed(left, right):
    assert not proves(read(left), read(right), Facts(MODEL.graph))
    assert isinstance(judge(read(left), read(right), MODEL.program), Counterexample)


@pytest.mark.parametrize(
    ("text", "positive"),
    [
        ("1 - p", True),
        ("p * sigmoid(s)", True),
        ("1 + z @ z", True),
        ("z @ z", False),
        ("1 - 2 * p", False),
        ("y", False),
    ],
)
def test_signs(text, positive):
    assert proves_positive(read(text), Facts(MODEL.graph)) == positive
