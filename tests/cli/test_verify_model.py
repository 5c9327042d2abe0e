import json

import pytest
from click.testing import CliRunner

from symderive.cli import main
from symderive.models import BUILTINS

TABLE = "id;größe;colour;kind\n" + "".join(f"{n};{n * 37 % 11},5;{'rgb'[n % 3]};{'ab'[n % 2]}\n" for n in range(20))


@pytest.fixture
def verify(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(main, ["verify", *arguments], catch_exceptions=False)


def test_a_model_gets_a_row_for_each_parameter_within_80_columns(verify):
    result = verify("softmax")
    lines = result.stdout.splitlines()
    rows = [line.split() for line in lines if line.startswith(("W[", "b["))]
    assert (result.exit_code, [row[-1] for row in rows]) == (0, ["right", "right"])
    assert all(row[-6] == row[-5] and float(row[-4]) < 1e-9 for row in rows)
    assert all(word in result.stdout for word in ("Hessian", "±800", "mpmath", "The Jacobian of the softmax"))
    assert max(map(len, lines)) <= 80


def test_no_model_means_every_builtin(verify, monkeypatch):
    monkeypatch.setattr("symderive.models.BUILTINS", {name: BUILTINS[name] for name in ("linear", "hinge")})
    report = json.loads(verify("--json").stdout)
    assert (report["verdict"], list(report["models"])) == ("right", ["linear", "hinge"])
    assert list(report["params"]) == ["linear.w", "linear.b", "hinge.w", "hinge.b"]
    assert verify().stdout.endswith("All 2 built-in models are right.\n")


def test_set_and_loss_change_what_a_claim_is_judged_by(verify):
    assert verify("linear", "--claim", "d_z = 2 * (z - y)").exit_code == 1
    assert verify("linear", "--claim", "d_z = 2 * (z - y)", "--loss", "(z - y)**2").exit_code == 0
    assert verify("distillation", "--claim", "d_z = yhat - y", "--set", "T=1").exit_code == 0


def test_a_wrong_claim_shows_the_slip_the_formula_and_an_example(verify):
    claims = ("--claim", "d_b = yhat - y", "--claim", "d_W = outer(y - yhat, x)")
    result = verify("softmax", *claims)
    assert result.exit_code == 1
    for part in ("right: proved", "The sign is flipped", "d_W = outer(yhat - y, x)", "D = 2, K = 2", "1 of 2 claims"):
        assert part in result.stdout
    report = json.loads(verify("softmax", *claims, "--json").stdout, parse_constant=pytest.fail)
    assert [(claim["verdict"], claim["check"]) for claim in report["claims"]] == [("right", "proved"), ("wrong", None)]
    assert report["params"]["W"]["analytic"] == pytest.approx(-report["params"]["W"]["numeric"])


@pytest.mark.parametrize("model", ["logistic", "softmax"])
def test_a_table_is_read_as_train_reads_it(verify, tmp_path, model):
    (tmp_path / "t.csv").write_text(TABLE, encoding="cp1252")
    options = ("--data", "t.csv", "--target", "kind", "--drop", "id", "--encoding", "cp1252")
    result = verify(model, *options, "--json", "--plot", "steps.svg")
    assert (result.exit_code, json.loads(result.stdout)["verdict"]) == (0, "right")
    assert "central difference" in (tmp_path / "steps.svg").read_text()


def test_an_empty_list_of_features_is_refused_as_in_training(verify, tmp_path):
    (tmp_path / "t.csv").write_text("a,y\n1,0\n2,1\n3,0\n4,1\n")
    result = verify("logistic", "--data", "t.csv", "--target", "y", "--features", "")
    assert (result.exit_code, result.stdout) == (2, "")
    assert "no column to use as a feature" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["softmx"], "did you mean 'softmax'"),
        (["softmax", "--claim", "d_W = ("], "^"),
        (["--claim", "d_w = x"], "--claim needs a MODEL"),
        (["mine.py", "--set", "T=1"], "--set needs a MODEL"),
        (["softmax", "--target", "y"], "--target needs --data"),
        (["softmax", "--claim", "d_z = y", "--plot", "a.png"], "does not go with --claim"),
    ],
)
def test_bad_usage_exits_2(verify, arguments, message):
    result = verify(*arguments)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr
