import json
import subprocess
import sys

import pytest

import symderive
from symderive.calculus.old import sweep
from symderive.errors import DerivationError, ModelError
from symderive.models import BUILTINS, path_of
from tests import oracle

PATHS = {path.stem: path for path in oracle.MODEL_FILES}


def page(model, **options):
    return " ".join(str(symderive.derive(model, **options)).split())


@pytest.mark.parametrize(
    ("name", "gradient", "formula"),
    [
        *((name, "d_z", "yhat - y") for name in ["linear", "logistic", "softmax", "mlp", "poisson"]),
        *((name, "d_z", "yhat - y") for name in ["softmax_spelled_out", "softmax_in_parts"]),
        ("softmax", "d_W", "outer(yhat - y, x)"),
        ("label_smoothing", "d_z", "yhat - q"),
        ("distillation", "d_z", "(yhat - y) / T"),
        ("quadratic_form", "d_x", "(A + A.T) @ x"),
        ("layer_norm", "d_x", "(d_xhat - mean(d_xhat) - xhat * mean(d_xhat * xhat)) / sigma"),
        ("attention", "d_Z", "P * (d_P - sum(d_P * P, axis=1, keepdims=True))"),
        ("attention", "d_K", "d_Z.T @ Q / sqrt(D)"),
        ("gaussian", "d_Sigma", "(inv(Sigma) - outer(inv(Sigma) @ r, inv(Sigma) @ r)) / 2"),
    ],
)
def test_results_have_the_textbook_form(name, gradient, formula):
    assert symderive.derive(PATHS[name]).gradients[gradient] == formula


@pytest.mark.parametrize("name", BUILTINS)
def test_every_step_of_a_built_in_has_a_reason_and_a_proof(name):
    derivation = symderive.derive(name, hessian=BUILTINS[name].example is not None)
    steps = [step for section in json.loads(derivation.render("json"))["sections"] for step in section["steps"]]
    assert {step["check"] for step in steps} == {"definition", "proved"}
    assert all(step["reason"] and step["latex"] for step in steps)


@pytest.mark.parametrize(
    ("name", "lines"),
    [
        (
            "linear",
            ["L = ½ (ŷ − y)²", "∂J/∂w = Xᵀ (ŷ − y)/N", "w ← w − η ∂J/∂w", "Xᵀ X w = Xᵀ y", "O(D³)", "∂²L/∂z² = 1"],
        ),
        ("polynomial", ["φ(x) = (x, x², …, x⁹)ᵀ", "∂²z/∂wᵢ ∂wⱼ = 0", "∂L/∂w = (ŷ − y) φ(x)"]),
        ("logistic", ["step′(z) = 0", "σ′(z) = σ(z) (1 − σ(z))", "log(ŷ/(1 − ŷ)) = z", "hyperplane wᵀ x + b = 0"]),
        ("logistic", ["Bernoulli", "−log ŷ if y = 1", "∂R/∂ŷ = (ŷ − p)/(ŷ (1 − ŷ))", "∂²L/∂z² = ŷ (1 − ŷ)"]),
        ("softmax", ["0 < ŷₖ < 1", "L = −log ŷₜ", "softmax(z) = softmax(z − max(z))", "−ŷⱼ ŷₖ if j ≠ k"]),
        ("softmax", ["Use Σⱼ yⱼ = 1", "∂L/∂W = (ŷ − y) xᵀ", "θ = {W, b}", "∂J/∂W = (Ŷ − Y)ᵀ X/N", "Δ zₜ > 0"]),
        ("softmax", ["= σ(z₁ − z₂)", "L = −y₁ log ŷ₁ − (1 − y₁) log(1 − ŷ₁)", "= ŷ₁ − y₁"]),
        ("softmax", ["∂²L/∂z ∂zᵀ = diag(ŷ) − ŷ ŷᵀ", "vᵀ H v ≥ 0"]),
    ],
)
def test_the_single_layer_story(name, lines):
    text = page(name, hessian=True)
    assert [line for line in lines if line not in text] == []


def test_sections_attach_by_structure_and_only_where_they_hold(tmp_path):
    (tmp_path / "mine.model").write_text(path_of("softmax").read_text())
    assert symderive.derive(tmp_path / "mine.model") == symderive.derive("softmax")
    assert "Shift invariance" in page("attention")
    brier = page(symderive.load("logistic", loss="(yhat - y)**2"), hessian=True)
    assert "proper scoring rule" in brier
    assert "Bernoulli" not in brier
    assert "no convexity is claimed" in brier
    assert "proper scoring rule" not in page("focal")
    assert "normal equations" not in page("huber")


@pytest.mark.parametrize("loss", ["(z - y)**2 - sqrt(z**2)", "(z - y)**2 + 1 / z**2"])
def test_no_convexity_is_claimed_across_a_hidden_kink_or_a_pole(loss):
    assert "is convex" not in page(symderive.load("linear", loss=loss), hessian=True)


def test_names_that_would_look_alike_are_told_apart():
    text = page(symderive.parse("w1: Param; w_1: Param; sigma: Param; L: Param; loss = sigmoid(sigma * w1) * w_1 * L"))
    assert "ℓ = sigmoid(σ w1) w_1 L" in text


def test_models_that_share_names_do_not_disturb_each_other():
    texts = ["w: Param; s: Param; loss = sin(s) * w", "w: Param; s = w**2; loss = sin(s) * w"]
    first, second = (symderive.derive(symderive.parse(text)).gradients for text in texts)
    assert (first["d_w"], second["d_w"]) == ("sin(s)", "sin(s) + 2 * s * cos(s)")


def test_the_network_written_out():
    text = page("softmax", expand={"D": 4, "K": 3})
    for k in "₁₂₃":
        assert f"ŷ{k} = exp(z{k})/(exp(z₁) + exp(z₂) + exp(z₃))" in text
        assert " ".join(f"W{k}{i}" for i in "₁₂₃₄") in text
        assert " ".join(f"(ŷ{k} − y{k}) x{i}" for i in "₁₂₃₄") in text


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("softmax", {"expand": {"D": 4}}, "add K=2"),
        ("softmax", {"expand": {"D": 4, "Q": 3}}, "sizes are D, K"),
        ("softmax", {"expand": {"D": 10**9, "K": 3}}, "limit"),
        ("attention", {"expand": dict.fromkeys("TSDE", 100)}, "limit"),
        ("attention", {"hessian": True}, "needs a score"),
        ("layer_norm", {"degree": 2}, "through weights"),
    ],
)
def test_what_cannot_be_told_is_refused(model, options, words):
    with pytest.raises(ModelError, match=words):
        symderive.derive(model, **options)


def test_the_overview_is_filled_from_the_derivations():
    table = json.loads(symderive.derive("overview").render("json"))["sections"][0]["table"]
    assert [(row[2], row[4]) for row in table[1:]] == [("z", "ŷ − y"), ("σ(z)", "ŷ − y"), ("softmax(z)", "ŷ − y")]
    assert "∂L/∂W₂ = (ŷ − y) hᵀ" in page("overview")


def test_formulas_grow_no_faster_than_a_network():
    def network(depth):
        layers = (f"W{n}: Param[D, D]\nh{n} = h{n - 1} + tanh(W{n} @ h{n - 1})" for n in range(1, depth + 1))
        return symderive.parse("\n".join(["h0: Input[D]", *layers, f"loss = sum(h{depth}**2)"]))

    shallow, deep = (max(map(len, symderive.derive(network(depth)).gradients.values())) for depth in (3, 12))
    assert deep < 1.3 * shallow


def test_a_wrong_gradient_is_never_printed(monkeypatch):
    honest = sweep.pull_back
    monkeypatch.setattr(
        sweep, "pull_back", lambda *args: {q: share * 1001 / 1000 for q, share in honest(*args).items()}
    )
    with pytest.raises(DerivationError, match="failed its check"):
        symderive.derive("linear")


@pytest.mark.parametrize(
    ("model", "fault"),
    [
        ("softmax", "Softmax.slope = lambda self, *at: self * (1 - self) * Delta(*self.at, *at)"),
        ("logistic", "Sigmoid.fdiff = lambda self, argindex=1: self * (1 + self)"),
    ],
)
def test_a_wrong_rule_is_caught_against_the_meaning_of_its_function(model, fault):
    """In a process of its own, because SymPy would remember the wrong derivatives."""
    script = f"""
from symderive.cli import main
from symderive.algebra.functions import Sigmoid
from symderive.algebra.operators import Delta, Softmax
{fault}
main(["derive", "{model}"])
"""
    run = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (run.returncode, run.stdout) == (70, "")
    assert "failed its check" in run.stderr
