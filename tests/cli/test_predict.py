import csv
import io
import subprocess
import sys
import tracemalloc
from fractions import Fraction

import numpy as np
import pytest

import symderive
from symderive.models import BUILTINS
from symderive.training.examples import example
from symderive.training.study import Plan, run_study
from symderive.training.tables import reading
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
        columns = {column.name: column.numbers for column in table.find(fit.binding.numbers)}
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


def test_rows_line_up_with_the_input_and_keep_copies_it(saved):
    trained("linear", "x,y\n1,2\n2,4\n4,8\n", f"--split none -o {saved}")
    columns, notes = predicted(saved, "x,k\n1,a\n\n3,b\n,\n5,c\n,\n")
    assert [cell and round(float(cell)) for cell in columns["prediction"]] == [2, "", 6, "", 10, ""]
    assert notes == ""
    result = run("predict", saved, "-", "--keep", table='id;x;prediction\n007;1,50;=A1\n\n"a,b";-2;-3\n')
    rows = list(csv.reader(io.StringIO(result.stdout)))
    assert rows[0] == ["id", "x", "prediction_given", "prediction"]
    assert [row[:3] for row in rows[1:]] == [["007", "1,50", "'=A1"], ["", "", ""], ["a,b", "-2", "-3"]]
    assert [float(row[3]) for row in rows[1::2]] == pytest.approx([3, -4])


def test_the_fits_doubts_are_repeated_and_far_rows_noted(saved):
    run(
        "train",
        "logistic",
        "-",
        "--target",
        "y",
        "--lr",
        0.01,
        "--epochs",
        2,
        "-o",
        saved,
        table=as_csv(id=range(80), a=A, y=Y),
    )
    doubt, far = predicted(saved, "a\n0\n50\n")[1].splitlines()
    assert "Not converged" in doubt
    assert "Far outside the training data in 1 row: 'a' is 50 in row 2" in far


def test_units_that_differ_in_case_are_not_merged_and_no_prediction_at_all_fails(saved, tmp_path):
    trained("linear", as_csv(unit=["mW", "kW"] * 40, y=A), f"-o {saved}")
    assert [bool(cell) for cell in predicted(saved, "unit\nmW\nMW\n")[0]["prediction"]] == [True, False]
    result = run("predict", saved, "-", "-o", tmp_path / "out.csv", table="unit\nMW\n")
    assert (result.exit_code, "'MW' in row 1" in result.stderr) == (2, True)
    assert [path.name for path in tmp_path.iterdir()] == ["fit.json"]


def test_memory_does_not_grow_with_the_rows(saved, tmp_path, monkeypatch):
    monkeypatch.setattr(reading, "_SAMPLE", 5000)
    monkeypatch.setattr(reading, "_BLOCK", 20_000)
    symderive.train("softmax", np.tile(A, 2), np.arange(160) % 40, l2=1).save(saved)
    peaks = []
    for rows in (5000, 5000, 50_000):  # the first run loads the libraries
        (tmp_path / "new.csv").write_text(as_csv(x=np.resize(A, rows)))
        tracemalloc.start()
        try:
            assert run("predict", saved, tmp_path / "new.csv", "-o", tmp_path / "out.csv").exit_code == 0
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    assert (tmp_path / "out.csv").read_bytes().count(b"\n") == 50_001
    assert peaks[2] < 1.5 * peaks[1]
