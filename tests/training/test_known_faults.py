"""Fits that were once silently wrong or refused. The models and tables are in faults/."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.datasets import make_moons

import symderive
from tests.training_runs import as_csv, overlapping, predicted, refusal, run, trained

FAULTS = Path(__file__).with_name("faults")


def fitted(name, options="", table=None):
    text = table or (FAULTS / f"{name}.csv").read_text()
    return trained(FAULTS / f"{name}.model", text, f"--split none {options}")


@pytest.fixture
def penguins(reference_dir):
    return pd.read_csv(reference_dir / "data" / "penguins.csv").dropna()


@pytest.mark.parametrize("unit", [1e-9, 1, 1e3, 1e12])
def test_a_likelihood_does_not_depend_on_the_units_of_its_target(unit):
    x = np.linspace(170, 230, 60)
    y = unit * (50 * x - 5800 + np.random.default_rng(0).normal(0, 400, 60))
    fit, line = symderive.train(FAULTS / "gaussian_regression.model", x, y), np.polyfit(x, y, 1)
    assert fit.converged
    assert [*fit.params["w"], fit.params["b"]] == pytest.approx(line, rel=1e-7)
    assert fit.params["sigma"] == pytest.approx(np.std(y - np.polyval(line, x)), rel=1e-7)


def test_a_network_does_not_depend_on_the_units_or_origin_of_its_target():
    a, b, _ = overlapping()
    X, y = np.column_stack([a, b]), np.sin(2 * a) + a * b
    plain, *others = (
        (symderive.train(FAULTS / "regression_network.model", X, unit * y + zero, epochs=20).predict(X) - zero) / unit
        for unit, zero in [(1, 0), (1e6, 3e8), (1e-7, 0)]
    )
    assert np.std(plain - y) < np.std(y) / 2
    np.testing.assert_allclose(others, [plain, plain], atol=1e-4)


def test_a_network_on_grams_beats_a_straight_line(penguins):
    X, y = penguins.drop(columns="body_mass_g"), penguins.body_mass_g
    fit = symderive.train(FAULTS / "regression_network.model", X, y)
    assert np.sqrt(np.mean((fit.predict(X) - y) ** 2)) < 230


@pytest.mark.parametrize(
    ("name", "b", "w"), [("log_binomial", -1.42818, 0.119015), ("identity_poisson", -8 / 11, 8 / 11)]
)
def test_a_fit_stays_where_the_written_loss_is_defined(name, b, w):
    result = fitted(name, "--errors robust")
    assert (result["params"]["b"], *result["params"]["w"]) == pytest.approx((b, w), rel=5e-6)
    assert (result["converged"], result["standard_errors"]) == (True, None)
    assert "boundary" in result["notes"][-1]


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("logistic", ["--loss", "-y*log(yhat) + (1 - y)*log(1 - yhat)"]),
        ("logistic", ["--loss", "-y*log(yhat) + (1 - y)*log(1 - yhat)", "--l2", "0.1"]),
        ("linear", ["--loss", "-(yhat - y)**2"]),
        ("linear", ["--loss", "yhat - y", "--optimizer", "gd"]),
        ("linear", ["--loss", "-log(1 + (yhat - y)**2)"]),
        ("mlp", ["--loss", "sum(y * log(yhat))"]),
        (FAULTS / "gaussian_regression.model", ["--target", "line"]),
    ],
)
def test_a_loss_with_no_lower_bound_is_a_failure(model, options):
    a, _, y = overlapping()
    table = as_csv(a=a, y=y, line=2 * a + 1)
    target = [] if "--target" in options else ["--target", "y"]
    result = run("train", model, "-", *target, "--features", "a", *options, table=table)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "no lower bound" in result.stderr


@pytest.mark.parametrize("rows", [slice(None), slice(1, None)], ids=["with a zero", "without"])
def test_an_exact_power_law(rows):
    x = np.array([0.0, 1, 4, 9, 16])[rows]
    fit = symderive.train(FAULTS / "power_law.model", x, 2 * x**1.5)
    assert fit.converged
    assert (*fit.params["c"], fit.params["p"]) == pytest.approx((2, 1.5), rel=1e-10)


def test_y_hat_is_the_prediction(tmp_path):
    table = (FAULTS / "counts.csv").read_text()
    fitted("y_hat", f"-o {tmp_path / 'fit.json'}", table)
    assert list(map(float, predicted(tmp_path / "fit.json", table)[0]["prediction"])) == pytest.approx([10, 20, 40, 80])


def test_cut_points_that_are_written_out_need_no_start_and_have_no_rmse():
    a, b, _ = overlapping(300)
    y = 1 + np.digitize(a - b + np.random.default_rng(1).logistic(size=300), [-2, -0.5, 0.5, 2])
    result = fitted("ordinal", table=as_csv(a=a, b=b, y=y))
    p = result["params"]
    below = expit(
        np.array([-np.inf, p["c1"], p["c2"], p["c3"], p["c4"], np.inf])[[y - 1, y]] - p["w"] @ np.array([a, b])
    )
    assert (result["converged"], list(result["metrics"]["train"])) == (True, ["loss"])
    assert result["objective"] == pytest.approx(-np.log(below[1] - below[0]).mean())
    assert p["w"] == pytest.approx([1, -1], abs=0.3)


def test_an_exposure():
    params = fitted("exposure", "--target claims --bind t=years")["params"]
    assert (params["b"], *params["w"]) == pytest.approx(np.log([0.5, 4]))


def test_two_targets():
    rng = np.random.default_rng(0)
    x = rng.normal(size=400)
    t = np.exp(1 + x / 2) * rng.weibull(2, 400)
    result = fitted("weibull", "--target t,d", as_csv(x=x, t=np.minimum(t, 4), d=(t < 4) * 1))
    assert result["converged"]
    assert [result["params"]["b"], *result["params"]["w"], np.exp(result["params"]["a"])] == pytest.approx(
        [1, 0.5, 2], rel=0.1
    )


def test_candidates_share_the_penalty_that_one_of_them_needs():
    X, y = make_moons(120, noise=0.25, random_state=0)
    result = trained("logistic", as_csv(a=X[:, 0], b=X[:, 1], y=y), "--degree 1,3,9")
    losses = [candidate["metrics"]["train"]["loss"] for candidate in result["candidates"]]
    assert [candidate["l2"] for candidate in result["candidates"]] == [1e-4] * 3
    assert losses == sorted(losses, reverse=True)
    assert "equal terms" in json.dumps(result["notes"])


def test_a_model_too_large_for_memory_is_refused():
    a, b, y = overlapping()
    assert "GiB" in refusal("mlp", as_csv(a=a, b=b, y=y), "--set H=1000000")
