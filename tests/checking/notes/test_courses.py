"""Answers to a sheet are read with the sheet's symbols, and count their subscripts as it does."""

import pytest

import symderive

CONVOLUTION = symderive.parse("""
x: Input[T]
y: Real[U]
w: Param[S]
b: Param
U: Size = T - S + 1
z[t: U] = sum(w[k] * x[t + k] for k in S) + b
loss = sum((z - y)**2) / 2
""")
COURSE = {"symbols": {"w": "k", "b": r"\beta", "z": "u", "loss": "E", "d_z": r"\delta"}}


def verdicts(folder, text, **options):
    (folder / "answer.md").write_text(f"$${text}$$")
    return [step.verdict for step in symderive.verify_notes(folder / "answer.md", **options).steps]


@pytest.mark.parametrize(
    ("right", "verdict"),
    [
        (r"\sum_t (z_t - y_t) x_{t+s}", "right"),
        (r"\sum_t (z_t - y_t) x_{t+s-1}", "right"),
        (r"\sum_{t=0}^{U-1} (z_t - y_t) x_{t+s}", "right"),
        (r"\sum_{t=0}^{U-1} (z_t - y_t) x_{t+s-1}", "wrong"),
        (r"\sum_t (z_t - y_t) x_{t+s+1}", "wrong"),
        (r"\sum_t (z_t - y_t) x_{t-s}", "wrong"),
    ],
)
def test_a_sum_with_no_limits_may_count_as_the_model_does(tmp_path, right, verdict):
    assert verdicts(tmp_path, rf"\partial L / \partial w_s = {right}", model=CONVOLUTION) == [verdict]


@pytest.mark.parametrize(
    ("model", "notation", "text", "verdict"),
    [
        (CONVOLUTION, COURSE, r"\partial E / \partial k_s = \sum_t (u_t - y_t) x_{t+s}", "right"),
        (CONVOLUTION, COURSE, r"\partial E / \partial \beta = \sum_t (y_t - u_t)", "wrong"),
        (CONVOLUTION, COURSE, r"\partial E / \partial k_s = \sum_t \delta_t x_{t+s}", "right"),
        (CONVOLUTION, COURSE, r"\delta = y - u", "wrong"),
        ("logistic", "bishop", r"\nabla_w L = (y - t) x", "right"),
        ("logistic", "bishop", r"\nabla_w L = (t - y) x", "wrong"),
        ("logistic", "cs229", r"\nabla_\theta L = (h_\theta(x) - y) x", "right"),
    ],
)
def test_answers_in_a_notation(tmp_path, model, notation, text, verdict):
    assert verdicts(tmp_path, text, model=model, notation=notation) == [verdict]


def test_a_notation_needs_a_model(tmp_path):
    with pytest.raises(symderive.SymderiveError, match="needs model"):
        verdicts(tmp_path, "a = b", notation="bishop")
