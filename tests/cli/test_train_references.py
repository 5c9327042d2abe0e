"""Training against published results, and on one table as people save it."""

import json
from fractions import Fraction

import numpy as np
import pytest

from tests.training_runs import run

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley", *(f"Wampler{n}" for n in range(1, 6))]


def trained(*arguments):
    result = run("train", *arguments, "--split", "none", "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", ["iris", "penguins", "penguins_sex", "breast_cancer", "digits", "randhie"])
def test_the_reference_optimum_is_reached(reference_dir, name):
    known = json.loads((reference_dir / "data/references.json").read_text())[name]
    columns = ["--target", known["target"], "--features", ",".join(known["features"])]
    data = reference_dir / "data" / known["file"]
    result = trained(known["model"], data, *columns, "--l2", known["l2"], "--no-standardize")
    assert result["converged"]
    assert (result["classes"], result["rows"]["train"]) == (known.get("classes"), known["rows_used"])
    objective = known.get("objective") or -known["log_likelihood"] / known["rows_used"]
    assert result["objective"] == pytest.approx(objective, rel=1e-9)
    for found, wanted in zip(result["params"].values(), (known["weights"], known["bias"]), strict=True):
        slack = 1e-6 * np.abs(wanted).max() if "objective" in known else 0
        np.testing.assert_allclose(np.ravel(found), np.ravel(wanted), rtol=1e-6, atol=slack)


@pytest.mark.parametrize("name", NIST)
def test_every_certified_coefficient_has_11_digits(reference_dir, tmp_path, name):
    known = json.loads((reference_dir / "data/nist/certified.json").read_text())[name]
    model = "linear"
    if not known["intercept"]:
        model = tmp_path / "origin.model"
        model.write_text("x: Input[D]\ny: Real\nw: Param[D]\nyhat = w @ x\nloss = (yhat - y)**2 / 2\n")
    data = reference_dir / f"data/nist/{name}.csv"
    params = trained(model, data, "--target", "y", "--degree", known["degree"])["params"]
    found = [params["b"], *params["w"]] if known["intercept"] else params["w"]
    for value, certified in zip(found, known["coefficients"], strict=True):
        assert abs(Fraction(value) / Fraction(certified) - 1) < 1e-11


def test_every_messy_file_behaves_as_expected(reference_dir):
    folder, options = reference_dir / "data/messy", ["--target", "species", "--l2", "0.01"]
    clean = trained("softmax", folder / "clean.csv", *options)
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        if expected == "same":
            result = trained("softmax", folder / name, *options)
            assert (result["params"], result["classes"]) == (clean["params"], clean["classes"]), name
        else:
            result = run("train", "softmax", folder / name, *options, "--split", "none")
            assert result.exit_code == 2, name
            assert all(word in result.stderr.replace(name, "") for word in expected), name
