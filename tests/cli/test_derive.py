import json

import pytest
from click.testing import CliRunner

from symderive.cli import main
from symderive.models import BUILTINS, path_of


def run(*words):
    return CliRunner().invoke(main, words)


def test_the_default_is_a_latex_fragment():
    result = run("derive", "softmax")
    assert r"\frac{\partial L}{\partial \mathbf{z}} &= \boxed{\hat{\mathbf{y}} - \mathbf{y}}" in result.stdout
    assert r"\documentclass" not in result.stdout


@pytest.mark.parametrize(
    ("expression", "key", "formula"), [("x @ A @ x", "d_x", "(A + A.T) @ x"), ("A @ x", "d_out_by_x", "A")]
)
def test_a_formula_needs_no_file(expression, key, formula):
    derivation = json.loads(run("derive", "-e", expression, "--by", "x", "--format", "json").stdout)
    assert derivation["gradients"][key] == formula
    assert "A ∈ ℝ^(N×" in derivation["sections"][0]["text"]


def test_a_new_loss_and_a_setting():
    result = run("derive", "huber", "--loss", "delta * r**2", "--set", "delta=3", "--format", "json")
    derivation = json.loads(result.stdout)
    assert derivation["gradients"]["d_z"] == "2 * delta * r"
    assert "δ = 3" in derivation["sections"][0]["text"]


@pytest.mark.parametrize(
    ("name", "start"), [("a.tex", r"\documentclass"), ("a.MD", "# Linear"), ("a.html", "<!doctype")]
)
def test_the_extension_picks_a_whole_document(tmp_path, name, start):
    result = run("derive", "linear", "-o", str(tmp_path / name))
    assert (result.exit_code, result.stdout) == (0, "")
    assert (tmp_path / name).read_text(encoding="utf-8").startswith(start)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["derive", "softmax", "-o", "a.docx"], ".tex, .pdf"),
        (["derive", "softmax", "-o", "a.md", "--format", "html"], "holds markdown"),
        (["derive", "softmax", "-o", "no/such/folder/a.md"], "cannot write"),
        (["derive", "softmax", "--expand", "D"], "NAME=VALUE"),
        (["derive", "softmax", "--symbol", "W"], "NAME=TEX"),
        (["derive", "softmax", "--at", "no/such.json"], "cannot read the values"),
        (["derive", "softmax", "--lr", "1"], "--at"),
        (["derive", "softmax", "-e", "x"], "not both"),
        (["derive", "softmax", "--loss", "sum(yhat^2)"], "write **"),
        (["export", "layer_norm", "--to", "lightgbm"], "one target"),
        (["models", "sofmax"], "did you mean 'softmax'"),
    ],
)
def test_bad_usage_exits_with_2_and_a_message(words, message):
    result = run(*words)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("words", [["export"], ["derive", "--format", "text"]])
def test_the_model_file_is_never_overwritten(tmp_path, words):
    path = tmp_path / "mine.model"
    path.write_text("w: Param; loss = w")
    assert run(*words, str(path), "-o", str(path)).exit_code == 2
    assert path.read_text() == "w: Param; loss = w"


def test_models_lists_the_built_ins_and_prints_their_text():
    assert [line.split()[0] for line in run("models").stdout.splitlines()] == list(BUILTINS)
    assert run("models", "focal").stdout == path_of("focal").read_text()


def test_export_writes_a_module(tmp_path):
    assert run("export", "linear", "-o", str(tmp_path / "kernel.py")).exit_code == 0
    module = {}
    exec((tmp_path / "kernel.py").read_text(encoding="utf-8"), module)
    loss, gradients = module["loss_and_grad"](w=[1.0], b=0.0, x=[[2.0]], y=[5.0])
    assert (loss, gradients["w"].tolist(), gradients["b"]) == (4.5, [-6.0], -3.0)
