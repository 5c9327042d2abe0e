"""Any inputs and targets, through `train`, the saved fit, `predict` and Python."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

import symderive
from symderive.errors import DataError
from symderive.training.matching import bind
from symderive.training.tables.selection import Request
from symderive.training.tables.table import Table
from tests.training_runs import as_csv, overlapping, predicted, refusal, run, trained

A, B, Y = overlapping()
AFFINE = "x: Input[D]; w: Param[D]; b: Param; z = w @ x + b\n"
EXPOSURE = "t: Input; y: Count; " + AFFINE + "yhat = t*exp(z); loss = yhat - y*log(yhat)"
SURVIVAL = "t: Positive; d: Binary; " + AFFINE + "yhat = exp(z); loss = t/yhat + d*z"
IMAGE = "x: Input[R, R]; y: Real; W: Param[R, R]; yhat = sum(W * x); loss = (yhat - y)**2"
TOKENS = "w: Token[T, V]; y: Real; E: Param[V]; yhat = sum(E[w[t]] for t in T); loss = (yhat - y)**2"
# Each group's rate is its claims over its years: 5/10 and 6/3.
CLAIMS = {"urban": [0, 0, 0, 1, 1, 1], "years": [1, 4, 5, 0.5, 1, 1.5], "claims": [0, 2, 3, 1, 2, 3]}


@pytest.fixture
def model(tmp_path):
    def write(text):
        (tmp_path / "m.model").write_text(text)
        return tmp_path / "m.model"

    return write


def columns_of(text, names, **request):
    table = Table.of(
        {name: np.resize([1, 0, 1], 6) if name in "de" else np.arange(6) % 4 + 1 for name in names.split()}
    )
    binding = bind(symderive.parse(text), table, Request(**request)).binding
    return {name: " ".join(one.columns) for maps in (binding.inputs, binding.targets) for name, one in maps.items()}


@pytest.mark.parametrize(
    ("text", "names", "request_", "expected"),
    [
        (EXPOSURE, "u T v y", {}, {"t": "T", "x": "u v", "y": "y"}),
        (EXPOSURE, "u t v n", {"bind": {"t": ("v",), "y": ("n",)}}, {"t": "v", "x": "u t", "y": "n"}),
        (EXPOSURE, "u s v y", {"bind": {"x": ("v", "u")}}, {"t": "s", "x": "v u", "y": "y"}),
        (EXPOSURE, "u t v y", {"weights": "v"}, {"t": "t", "x": "u", "y": "y"}),
        (SURVIVAL, "u s e", {"target": ("s", "e")}, {"x": "u", "t": "s", "d": "e"}),
        (SURVIVAL, "u t d", {"target": ("d", "t")}, {"x": "u", "t": "t", "d": "d"}),
        (SURVIVAL, "u s d", {"target": ("s",)}, {"x": "u", "t": "s", "d": "d"}),
        ("x: Input; y: Real; a: Param; loss = (a*x - y)**2", "x u y", {"features": ("u",)}, {"x": "u", "y": "y"}),
    ],
)
def test_who_takes_which_column(text, names, request_, expected):
    assert columns_of(text, names, **request_) == expected


@pytest.mark.parametrize(
    ("text", "names", "request_", "words"),
    [
        (EXPOSURE, "u v y", {}, "which column is the input t"),
        (EXPOSURE, "u t y", {"bind": {"q": ("u",)}}, "no input or target q"),
        (EXPOSURE, "u v s y", {"bind": {"t": ("u", "v")}}, "t to have 1 entries"),
        (EXPOSURE, "u y", {"bind": {"t": ("y",)}}, "named twice"),
        (SURVIVAL, "u s e", {"target": ("s",)}, "a column for each of t, d"),
        (IMAGE, "u v s y", {}, "x to have R × R entries, but the data gives it 3"),
        (EXPOSURE + "; assert t > 1", "u t y", {}, "is 1 in row 0"),
    ],
)
def test_a_binding_that_cannot_be_is_refused(text, names, request_, words):
    with pytest.raises(DataError, match=words):
        table = Table.of({name: np.arange(6) % 4 + 1 for name in names.split()})
        bound = bind(symderive.parse(text), table, Request(**request_))
        bound.binding.data(bound.examples)


def test_an_exposure_is_bound_saved_and_predicted(model, tmp_path):
    options = f"--target claims --bind t=years --split none -o {tmp_path / 'fit.json'}"
    params = trained(model(EXPOSURE), as_csv(**CLAIMS), options)["params"]
    assert [params["b"], *params["w"]] == pytest.approx(np.log([0.5, 4]))
    columns, _ = predicted(tmp_path / "fit.json", "years,urban\n2,0\n3,1\n")
    assert list(map(float, columns["prediction"])) == pytest.approx([1, 6])
    fit = symderive.load_fit(tmp_path / "fit.json")
    np.testing.assert_allclose(fit.predict([0, 1], data={"t": [2, 3]}), [1, 6])


def test_python_takes_other_inputs_as_data_or_by_name():
    urban, years, claims = CLAIMS.values()
    frame = pd.DataFrame({"t": years, "place": np.array(["rural", "urban"])[urban]})
    given = symderive.train(symderive.parse(EXPOSURE), urban, claims, data={"t": years})
    named = symderive.train(symderive.parse(EXPOSURE), frame, claims)
    for fit in (given, named):
        np.testing.assert_allclose([fit.params["b"], *fit.params["w"]], np.log([0.5, 4]))
    np.testing.assert_allclose(named.predict(frame), given.predict(urban, data={"t": years}))
    with pytest.raises(DataError, match="data="):
        symderive.train(symderive.parse(EXPOSURE), urban, claims)
    with pytest.raises(DataError, match="rows, but"):
        symderive.train(symderive.parse(EXPOSURE), urban, claims, data={"t": years[1:]})


@pytest.mark.parametrize("seen", [[1, 0, 1, 1, 1, 0], [1] * 6])
def test_several_targets(model, seen):
    """An exponential's mean is the total time over the number of events."""
    group, t, _ = CLAIMS.values()
    means = [10 / sum(seen[:3]), 3 / sum(seen[3:])]
    params = trained(model(SURVIVAL), as_csv(d=seen, g=group, days=t), "--target days --split none")["params"]
    assert np.exp([params["b"], params["b"] + params["w"][0]]) == pytest.approx(means)
    for y, data in ((np.column_stack([t, seen]), {}), ({"d": seen, "t": t}, {}), (t, {"d": seen})):
        fit = symderive.Fit.from_json(symderive.train(symderive.parse(SURVIVAL), group, y, data=data).to_json())
        np.testing.assert_allclose(fit.predict([0, 1]), means)


def test_a_model_needs_neither_an_input_nor_a_target(model):
    for text in ("y: Real; m: Param; loss = (y - m)**2", "y: Input; m: Param; loss = (y - m)**2"):
        result = run("train", model(text), "-", "--split", "none", "--json", table=as_csv(a=B, y=A))
        assert json.loads(result.stdout)["params"]["m"] == pytest.approx(A.mean())
        assert run("train", model(text), "-", table=as_csv(a=B, y=A)).exit_code == 0


def test_a_weight_is_a_repeated_row():
    n = np.arange(80) % 4
    peer = LogisticRegression(C=1e12, tol=1e-12).fit(A[:, None], Y, sample_weight=n)
    result = trained("logistic", as_csv(a=A, n=n, y=Y), "--weights n --split none")
    repeated = trained("logistic", as_csv(a=A.repeat(n), y=Y.repeat(n)), "--split none")
    assert result["params"]["w"] == pytest.approx(peer.coef_[0], rel=1e-6)
    assert result["metrics"]["train"] == pytest.approx(repeated["metrics"]["train"])
    np.testing.assert_allclose(symderive.train("logistic", A, Y, weights=n).params["w"], peer.coef_[0], rtol=1e-6)
    assert "-1 in row 1 (line 2)" in refusal("logistic", as_csv(a=A, n=n - 1, y=Y), "--weights n")


def test_an_image_is_filled_row_by_row(model):
    images, W = np.random.default_rng(0).normal(size=(30, 3, 3)), np.arange(9.0).reshape(3, 3)
    y = (images * W).sum(axis=(1, 2))
    table = as_csv(id=range(30), **{f"p{i}": pixel for i, pixel in enumerate(images.reshape(30, 9).T)}, y=y)
    np.testing.assert_allclose(trained(model(IMAGE), table)["params"]["W"], W, atol=1e-6)
    wide = symderive.train(symderive.parse(IMAGE.replace("R, R", "H, V")), images[:, :2], y - images[:, 2] @ W[2])
    np.testing.assert_allclose(symderive.Fit.from_json(wide.to_json()).predict(np.ones((1, 2, 3))), [15], atol=1e-6)


def test_tokens_are_integer_labels(model, tmp_path):
    words, worth = np.random.default_rng(0).integers(4, size=(30, 2)), np.array([1, 5, -2, 0.5])
    table = as_csv(first=words[:, 0], second=words[:, 1], y=worth[words].sum(axis=1))
    assert trained(model(TOKENS), table, f"-o {tmp_path / 'fit.json'}")["params"]["E"] == pytest.approx(worth, abs=1e-6)
    columns, notes = predicted(tmp_path / "fit.json", "first,second\n1,2\n1,4\n0.5,1\n")
    assert [cell and round(float(cell), 4) for cell in columns["prediction"]] == [3, "", ""]
    assert "labels from 0 to 3" in notes
    assert "count from 0" in refusal(model(TOKENS), table + "-1,0,1\n")


@pytest.mark.parametrize("proportions", [True, False])
def test_the_error_for_grouped_data_shows_a_model_that_fits_them(model, proportions):
    dose, n, hits = np.arange(5.0), np.array([10, 20, 10, 40, 10]), np.array([1, 6, 4, 30, 9])
    table = as_csv(dose=dose, n=n, y=hits / n if proportions else hits)
    text = refusal("logistic", table).partition("\n\n")[2]
    params = trained(model(text), table, "--split none" + " --weights n" * proportions)["params"]
    best = minimize(lambda p: -hits @ np.log(q := expit(p[0] * dose + p[1])) - (n - hits) @ np.log(1 - q), [0, 0])
    assert [*params["w"], params["b"]] == pytest.approx(best.x, rel=1e-4)


def test_ordered_classes_are_never_taken_in_alphabetical_order():
    rank = np.digitize(A + B, [-0.7, 0.7])
    labels = np.array(["low", "medium", "high"])[rank]
    assert "needs the order of high, low, medium. Give it as --classes" in refusal("ordinal", as_csv(a=A, y=labels))
    assert "'high' in row" in refusal("ordinal", as_csv(a=A, y=labels), "--classes low,medium")
    result = trained("ordinal", as_csv(a=A, y=labels), "--classes low,medium,high")
    assert result["classes"] == ["low", "medium", "high"]
    assert result["params"] == trained("ordinal", as_csv(a=A, y=rank))["params"]


def test_a_class_out_of_the_vocabulary_keeps_its_number():
    fit = symderive.train("word2vec", [0, 1, 2, 3] * 5, [4, 2, 4, 2] * 5, l2=0.01)
    assert (fit.classes, fit.predict([0, 1]).tolist()) == ([0, 1, 2, 3, 4], [4, 2])
