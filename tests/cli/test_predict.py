import subprocess
import sys
from fractions import Fraction

import numpy as np
import pytest

import symderive
from symderive.models import BUILTINS
from symderive.training.examples import example
from symderive.training.study import Plan, run_study
from symderive.training.tables.selection import Request
from tests.training_runs import as_csv, overlapping, predicted, run, trained

A, B, Y = overlapping()


@pytest.fixture
def saved(tmp_path):
    return tmp_path / "fit.json"


def test_a_new_process_gives_each_built_in_its_own_predictions(tmp_path):
    fits = {}
    for name in (name for name, builtin in BUILTINS.items() if builtin.example):
        table, target = example(BUILTINS[name].example)
        plan = Plan(Request(target), degrees=(3 if BUILTINS[name].degree else 1,), penalties=(0.01,))
        fit = run_study(symderive.load(name), table, plan).fit
        columns = {column.name: column.numbers for column in table.find(fit.feature_map.columns)}
        fit.save(tmp_path / f"{name}.json")
        (tmp_path / f"{name}.csv").write_bytes(as_csv(**columns).encode())
        fits[name] = fit.predict(columns)
    script = (
        "import sys; from symderive.cli import main\n"
        "for n in sys.argv[1:]:\n"
        "    main(['predict', n + '.json', n + '.csv', '-o', n + '.out'], standalone_mode=False)"
    )
    subprocess.run([sys.executable, "-c", script, *(str(tmp_path / name) for name in fits)], check=True)
    for name, expected in fits.items():
        lines = (tmp_path / f"{name}.out").read_text().splitlines()[1:]
        assert [line.split(",")[0] for line in lines] == list(map(str, expected.tolist())), name


def test_columns_are_matched_by_name(saved):
    params = trained("logistic", as_csv(body_mass=A, b=B, y=np.array(["no", "yes"])[Y]), f"-o {saved}")["params"]
    columns, notes = predicted(saved, as_csv(B=B, other=["x"] * 80, **{"Body Mass": A}))
    p = 1 / (1 + np.exp(-np.column_stack([A, B]) @ params["w"] - params["b"]))
    assert list(columns) == ["prediction", "p_no", "p_yes"]
    np.testing.assert_allclose(np.array([columns["p_no"], columns["p_yes"]], float), [1 - p, p])
    assert columns["prediction"] == np.where(p > 0.5, "yes", "no").tolist()
    assert notes == ""

    result = run("predict", saved, "-", table=as_csv(b=B))
    assert result.exit_code == 2
    assert "no column 'body_mass'" in result.stderr


def test_one_column_never_stands_for_two(saved):
    trained("linear", as_csv(t=A, T=B, x1_1=A * B, y=Y), f"-o {saved}")
    assert "both columns 't' and 'T'" in run("predict", saved, "-", table="t,x1_1\n1,2\n").stderr
    assert "no column 'x1_1'" in run("predict", saved, "-", table="t,T,x11\n1,2,3\n").stderr


def test_a_row_that_cannot_be_scored_is_empty_and_noted(saved):
    trained("poisson", as_csv(a=A, group=["u", "v"] * 40, y=Y), f"-o {saved}")
    columns, notes = predicted(saved, "a,group\n1,u\n,u\n1,w\n2kg,v\n,\ninf,v\n1e9,u\n1,U \n")
    assert [bool(cell) for cell in columns["prediction"]] == [True] + [False] * 6 + [True]
    assert columns["prediction"][0] == columns["prediction"][-1]
    causes = {3: "no value", 4: "never saw", 5: "'2kg'", 7: "finite", 8: "too large"}
    for (line, cause), note in zip(causes.items(), notes.splitlines()[1:], strict=True):
        assert cause in note
        assert f"line {line}" in note


@pytest.mark.parametrize(
    ("labels", "written"),
    [
        (["=1+1", "@SUM(A1)"], {"'=1+1", "'@SUM(A1)"}),
        (["-ve", "+ve"], {"'-ve", "'+ve"}),
        (["-1", "+1"], {"-1", "+1"}),
        (["01", "02"], {"01", "02"}),
        (['a, "b"', "c;=d"], {'a, "b"', "c;=d"}),
    ],
)
def test_labels_come_back_as_they_were_and_never_as_formulas(saved, labels, written):
    trained("hinge", as_csv(a=A, b=B, y=np.array(labels)[Y]), f"-o {saved}")
    columns, _ = predicted(saved, as_csv(a=A, b=B))
    assert list(columns) == ["prediction"]
    assert set(columns["prediction"]) == written


@pytest.mark.parametrize("degree", [1, 3])
def test_timestamps_predict_to_full_precision(saved, degree):
    steps = np.arange(60)
    y = [float(Fraction(int(step), 7) ** degree + 1) for step in steps]
    table = as_csv(time=1_700_000_000_000 + steps, y=y)
    trained("linear", table, f"--degree {degree} -o {saved}")
    np.testing.assert_allclose(np.array(predicted(saved, table)[0]["prediction"], float), y, rtol=1e-12)


def test_a_vector_has_a_column_for_each_entry(saved, tmp_path):
    model = tmp_path / "tags.model"
    model.write_text(
        "x: Input[D]\ny: Binary[K]\nW: Param[K, D]\nb: Param[K]\nz = W @ x + b\n"
        "yhat = sigmoid(z)\nloss = sum(softplus(z) - y*z)"
    )
    trained(model, as_csv(a=A, b=B, up=Y, down=1 - Y), f"--target up,down -o {saved}")
    columns, _ = predicted(saved, "a,b\n5,-5\n")
    assert list(columns) == ["prediction_up", "prediction_down", "p_up", "p_down"]
    assert (columns["prediction_up"], columns["prediction_down"]) == (["1"], ["0"])
