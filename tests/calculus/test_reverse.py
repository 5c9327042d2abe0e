import pytest

import symderive
from symderive.algebra.facts import Facts
from symderive.algebra.graph import Recurrence
from symderive.algebra.leaves import Entry
from symderive.calculus.judge import Judge, Numeric, Proved
from symderive.calculus.polish import polished
from symderive.calculus.reverse import vjp
from symderive.calculus.simplify import Simplifier
from symderive.syntax.claims import read_claim
from symderive.syntax.letters import Letters
from symderive.syntax.lowering import lower
from symderive.syntax.views import best_line, index_line
from tests.networks import NETWORKS


def lines_of(model, view=best_line):
    """Each gradient as it is typed."""
    program, letters, simplify = vjp(model.program, model.sources), Letters(model), Simplifier(model.program)
    found = {}
    for quantity in program.steps:
        expr = [program[quantity], *(step.after for step in polished(program[quantity], simplify))][-1]
        options = {"facts": Facts(program), "by_step": quantity in program.recurrent} if view is best_line else {}
        line = view(quantity, expr, letters, **options)
        found[quantity.name] = f"{line.left} = {line.right}"
    return program, found


@pytest.mark.parametrize("name", NETWORKS)
def test_gradients_agree_with_differences_and_read_back_from_both_views(name):
    model = symderive.load(NETWORKS[name])
    program, best = lines_of(model)
    judge = Judge(program)
    assert isinstance(judge.lines(), Numeric)
    for text in {*best.values(), *lines_of(model, index_line)[1].values()}:
        line = read_claim(text, model).line
        assert isinstance(judge(program[line.quantity], lower(line.formula), strict=False), Proved), text


@pytest.mark.parametrize(
    ("name", "line"),
    [
        (
            "conv2d",
            "d_x[c, i, j] = sum(K[o, c, m, n] * d_out[o, i - m + 1, j - n + 1] for o in O for m in 3 for n in 3)",
        ),
        ("strided_convolution", "d_x[i] = sum(K[i - 2 * t + 1].T @ d_out[t] for t in U)"),
        ("rnn", "d_h[t] = V.T @ d_z[t] + W.T @ d_a[t + 1]"),
        ("rnn", "d_W = sum(outer(d_a[t], h[t - 1]) for t in T)"),
        ("lstm", "d_c[t] = d_c[t + 1] * f[t + 1] + d_h[t] * o[t] * (1 - tanh(c[t])**2)"),
        ("multi_head_attention", "d_s[h] = p[h] * (d_p[h] - sum(d_out[h] * out[h], axis=1, keepdims=True))"),
        ("multi_head_attention", "d_k[h] = d_s[h].T @ q[h] / sqrt(E)"),
        ("word2vec", "d_z = yhat - o"),
        ("word2vec", "d_E[i] = where(i == c, 1, 0) * d_v"),
        ("gaussian", "d_r = inv(Sigma) @ r"),
        ("gaussian", "d_Sigma = (inv(Sigma) - outer(inv(Sigma) @ r, inv(Sigma) @ r)) / 2"),
        ("group_norm", "d_x[g] = (d_xhat[g] - mean(d_xhat[g]) - xhat[g] * mean(d_xhat[g] * xhat[g])) / sigma[g]"),
    ],
)
def test_the_results_are_the_textbooks(name, line):
    assert line in lines_of(symderive.load(NETWORKS[name]))[1].values()


SQUARE = "A: Param[N, N]\nB: Input[N, N]\nc: Const = 2\n"
BINARY = "z: Param\ny: Binary\na: Const = 2\nc: Const = 3\n"


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("u: Param\nloss = ndtr(u)", "d_u = exp(-u**2 / 2) / sqrt(2 * pi)"),
        (SQUARE + "loss = logdet(A @ B)", "d_A = inv(A).T"),
        (SQUARE + "loss = logdet(c * A)", "d_A = inv(A).T"),
        (SQUARE + "loss = logdet(inv(A))", "d_A = -inv(A).T"),
        (SQUARE + "loss = log(det(A.T @ A))", "d_A = 2 * inv(A).T"),
        (SQUARE + "loss = trace(inv(inv(A)) @ B)", "d_A = B.T"),
        (BINARY + "loss = log(sigmoid(z)) - log(sigmoid(-z))", "d_z = 1"),
        (
            BINARY + "p = sigmoid(z)\nloss = -a*y*log(p) - c*(1 - y)*log(1 - p)",
            "d_z = c * (1 - y) * p - a * y * (1 - p)",
        ),
        (
            "y: Real\nmu: Param\ns: Param\np = exp(-(y - mu)**2 / (2*s**2)) / (s*sqrt(2*pi))\nloss = -log(p)",
            "d_mu = (mu - y) / s**2",
        ),
    ],
)
def test_what_cancels_is_cancelled(text, line):
    assert line in lines_of(symderive.parse(text))[1].values()


def test_a_product_of_differences_is_not_multiplied_out():
    model = symderive.parse("x: Param[D]\ny: Real[D]\nloss = sum((x - mean(x)) * (y - mean(y)))**2")
    assert "x @ y" not in lines_of(model)[1]["d_x"]


@pytest.mark.parametrize("name", ["rnn", "lstm", "crf", "selective_scan"])
def test_the_gradient_of_a_recurrence_is_a_recurrence_run_backwards(name):
    model = symderive.load(NETWORKS[name])
    forward, backward = (b for b in vjp(model.program, model.sources).schedule if isinstance(b, Recurrence))
    assert (forward.backward, backward.backward) == (False, True)
    assert backward.lines == tuple(line.adjoint for line in reversed(forward.lines))


@pytest.mark.parametrize("name", ["softmax", "layer_norm", "rnn", "multi_head_attention"])
def test_the_recorded_steps_lead_from_the_name_to_the_line_and_each_is_true(name):
    model = symderive.load(name)
    program = vjp(model.program, model.sources)
    judge = Judge(program)
    for quantity, steps in program.steps.items():
        assert [step.before for step in steps] == [Entry(quantity), *(step.after for step in steps[:-1])]
        assert steps[-1].after == program[quantity]
        assert all(isinstance(judge(step.before, step.after, strict=False), Proved) for step in steps)


def test_a_program_cannot_be_changed():
    model = symderive.load("linear")
    before = dict(model.program)
    vjp(model.program, model.params)
    assert dict(model.program) == before
    with pytest.raises(TypeError):
        model.program.lines[model.loss] = 0
