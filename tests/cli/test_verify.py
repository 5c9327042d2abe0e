import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from symderive.cli import main

SOURCE = """\
import numpy as np

def params():
    return {"w": np.array([1.0, 2.0, 3.0]), "b": 0.5}

def loss(w, b):
    return np.sum(w**2) + b**3

def grad(w, b):
    return {"w": 2 * w, "b": 3 * b**2}
"""
FLIPPED = SOURCE.replace("2 * w", "-2 * w")
NOISY = SOURCE.replace("b**3", "b**3 + np.random.normal()")


@pytest.fixture
def verify(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(source, *options):
        (tmp_path / "mine.py").write_text(source)
        return CliRunner().invoke(main, ["verify", "mine.py", *options], catch_exceptions=False)

    return run


def strict_json(text):
    return json.loads(text, parse_constant=pytest.fail)


@pytest.mark.parametrize(
    ("source", "verdict", "status"), [(SOURCE, "right", 0), (FLIPPED, "wrong", 1), (NOISY, "inconclusive", 3)]
)
def test_each_verdict_has_its_exit_status(verify, source, verdict, status):
    result = verify(source, "--json")
    report = strict_json(result.stdout)
    assert (report["verdict"], result.exit_code) == (verdict, status)
    assert {"verdict", "error", "precision", "worst_index", "diagnosis"} <= set(report["params"]["w"])


def test_the_table_shows_both_gradients_and_the_diagnosis(verify):
    lines = verify(FLIPPED).stdout.splitlines()
    row = next(line.split() for line in lines if line.startswith("w["))
    assert row[:4] == ["w[2]", "-6.000000", "6.000000", "2.0e+00"]
    assert row[-1] == "wrong"
    assert lines[-2:] == ["w: The sign is flipped.", "The gradient is wrong for w."]
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize("source", [SOURCE.replace("2 * w", "np.nan * w"), SOURCE.replace("b**3", "np.sign(b - 0.5)")])
def test_json_stays_strict_where_there_is_no_number(verify, source):
    assert None in [param["precision"] for param in strict_json(verify(source, "--json").stdout)["params"].values()]


def test_a_seed_repeats_even_a_noisy_check(verify):
    first, again, other = (verify(NOISY, "--json", "--seed", seed).stdout for seed in "112")
    assert first == again != other


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("def loss(:", "SyntaxError: invalid syntax (mine.py, line 1)"),
        ("import sys\nsys.exit(0)", "SystemExit: 0 (mine.py, line 2)"),
        (SOURCE.replace("b**3", "c"), "loss raised NameError: name 'c' is not defined (mine.py, line 7)"),
        (
            SOURCE.replace("0.5", "1 / 0"),
            "params raised ZeroDivisionError: division by zero (mine.py, line 4)",
        ),
        (SOURCE.replace("def grad", "def gradient"), "no function named grad"),
    ],
)
def test_a_file_that_cannot_run_gets_a_plain_message(verify, source, message):
    result = verify(source)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_a_missing_file_is_named(tmp_path):
    result = CliRunner().invoke(main, ["verify", str(tmp_path / "absent.py")])
    assert result.exit_code == 2
    assert "absent.py: no such file" in result.stderr


def test_a_file_can_import_its_neighbour_and_its_main_block_is_not_run(verify, tmp_path):
    (tmp_path / "neighbouring_model.py").write_text(SOURCE)
    assert verify("from neighbouring_model import *\nif __name__ == '__main__':\n    1 / 0\n").exit_code == 0


def test_a_process_keeps_prints_out_of_the_json_and_loads_nothing_heavy(tmp_path):
    noisy_start = "import os\nprint('hello')\nos.write(1, b'from C')\n"
    (tmp_path / "mine.py").write_text(noisy_start + SOURCE)
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "symderive",
        "verify",
        tmp_path / "mine.py",
        "--json",
    ]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert strict_json(result.stdout)["verdict"] == "right"
    assert "hello" in result.stderr
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"sympy", "scipy", "matplotlib"}


def test_the_plot_is_written_for_a_wrong_gradient_too(verify, tmp_path):
    assert verify(FLIPPED, "--plot", "steps.svg").exit_code == 1
    picture = (tmp_path / "steps.svg").read_text()
    assert all(text in picture for text in ("forward difference", "central difference", "w[2]: wrong"))


@pytest.mark.parametrize(("name", "message"), [("steps.txt", ".png, .svg or .pdf"), ("no/steps.png", "no folder")])
def test_a_plot_that_cannot_be_written_is_refused_first(verify, name, message):
    result = verify(SOURCE, "--plot", name)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_plotting_without_matplotlib_says_what_to_install(verify, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    result = verify(SOURCE, "--plot", "steps.png")
    assert result.exit_code == 2
    assert "pip install matplotlib" in result.stderr
