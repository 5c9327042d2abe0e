"""Curves reach their optimum from a start, and with none."""

import json

import numpy as np
import pytest
from scipy.optimize import least_squares

import symderive
from symderive.errors import ModelError
from tests.curves import CURVES, model_of, table_of, values_of
from tests.training_runs import as_csv, trained

NIST = [
    "Chwirut2",
    "DanWood",
    "Eckerle4",
    "Gauss1",
    "Kirby2",
    "Lanczos3",
    "MGH10",
    "Misra1a",
    "Misra1c",
    "Rat42",
    "Roszman1",
    "Thurber",
]


def curve(formula, count):
    return symderive.parse(model_of(formula, count))


@pytest.mark.parametrize("name", NIST)
def test_nist_curves_from_both_starts_and_from_none(reference_dir, name):
    folder = reference_dir / "data" / "curves"
    certified = json.loads((folder / "certified.json").read_text())[name]
    y, x = np.loadtxt(folder / f"{name}.csv", delimiter=",", skiprows=1).T
    for start in [*certified["starts"], []]:
        fit = symderive.train(folder / f"{name}.model", x, y, start={f"b{i + 1}": b for i, b in enumerate(start)})
        assert fit.converged
        assert len(y) * fit.objective == pytest.approx(certified["residual_sum_of_squares"], rel=1e-8)


@pytest.mark.parametrize("name", CURVES)
def test_no_start_does_as_well_as_starting_at_the_truth(name):
    (formula, truth, *_), (x, y) = CURVES[name], table_of(name)
    peer = least_squares(lambda p: values_of(formula, p * truth, x) - y, np.ones(len(truth)), method="lm", ftol=1e-14)
    fit = symderive.train(curve(formula, len(truth)), x, y)
    assert fit.converged
    assert len(y) * fit.objective <= 2 * peer.cost * (1 + 1e-7)


@pytest.mark.parametrize(("across", "up"), [(1e-12, 1e9), (1e15, 1e-20)])
def test_the_search_does_not_depend_on_units(across, up):
    model, (x, y) = curve(CURVES["saturation"][0], 2), table_of("saturation")
    plain, fit = symderive.train(model, x, y), symderive.train(model, across * x, up * y)
    assert [fit.params["b1"] / up, fit.params["b2"] * across] == pytest.approx(
        list(map(float, plain.params.values())), rel=1e-7
    )


def test_other_minima_are_reported_and_a_start_chooses_among_them():
    x = np.linspace(0, 10, 101)
    y = 2 * np.exp(-((x - 2) ** 2)) + np.exp(-((x - 8) ** 2))
    text = model_of("b1*exp(-(x - b2)**2)", 2)
    free, started = (
        symderive.train(symderive.parse(t), x, y) for t in (text, text.replace("b2: Param", "b2: Param = 7"))
    )
    assert (free.params["b2"], started.params["b2"]) == pytest.approx((2, 8), abs=1e-4)
    assert (free.converged, started.converged, started.notes) == (True, True, ())
    assert "different minima" in free.notes[0]


def test_starts_on_the_command_line(tmp_path):
    x = np.linspace(0, 10, 41)
    (path := tmp_path / "wave.model").write_text(model_of("b1*sin(b2*x)", 2))
    result = trained(path, as_csv(x=x, y=3 * np.sin(2 * x)), "--start b1=-1,b2=-2.1")
    assert result["params"] == pytest.approx({"b1": -3, "b2": -2})


@pytest.mark.parametrize(
    ("formula", "shape"),
    [
        ("b1*x/(exp(b2) + x)", np.square),
        ("b1*(1 - exp(-b2*x))", lambda x: 5 + 1 / x),
        ("b1 + exp(b2)*x", np.negative),
    ],
)
def test_an_optimum_at_infinity_is_not_convergence(formula, shape):
    x = np.arange(1.0, 9)
    assert not symderive.train(curve(formula, 2), x, shape(x)).converged


@pytest.mark.parametrize("formula", ["b1*b2*x + b3**2", "b1*b2*b3*x + 4"])
def test_a_start_at_a_saddle_is_left(formula):
    x = np.arange(1.0, 9)
    fit = symderive.train(curve(formula, 3), x, 3 * x + 4, start=dict.fromkeys(["b1", "b2", "b3"], 0), errors="robust")
    assert fit.converged
    assert fit.predict(x) == pytest.approx(3 * x + 4)
    assert "cannot tell some values of b1, b2" in fit.notes[-1]


def test_a_mixture_finds_its_parts_in_any_units():
    model = symderive.parse(
        "K: Size = 2\ny: Real\na: Param[K]\nmu: Param[K]\nv: Param[K]\ns = exp(v)\n"
        "loss = -log(sum(softmax(a) * exp(-((y - mu)/s)**2 / 2) / s))"
    )
    rng = np.random.default_rng(0)
    y = np.r_[rng.normal(5e6, 1e4, 100), rng.normal(5.2e6, 3e4, 200)]
    fit = symderive.train(model, None, y)
    assert fit.converged
    assert np.sort(fit.params["mu"]) == pytest.approx([y[:100].mean(), y[100:].mean()], rel=1e-6)


@pytest.mark.parametrize(
    ("start", "words"),
    [({"km": 1}, "parameters are Vmax, Km"), ({"Km": -1}, "Km must be"), ({"Km": [1, 2]}, "finite number")],
)
def test_a_bad_start_is_named(start, words):
    with pytest.raises(ModelError, match=words):
        symderive.train("michaelis_menten", [1.0, 2, 3], [1.0, 1.5, 1.7], start=start)
