"""Exported objectives in the real libraries."""

import re
import textwrap
from types import SimpleNamespace

import lightgbm
import numpy as np
import pytest
import xgboost

import symderive
from symderive.errors import ModelError

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 4))
SIGNAL = X @ [1.0, -0.8, 0.5, 0.0]
LABELS = {
    "logistic": (RNG.random(400) < 1 / (1 + np.exp(-2 * SIGNAL))).astype(int),
    "poisson": RNG.poisson(np.exp(SIGNAL / 2)),
    "softmax": np.digitize(SIGNAL + 0.2 * RNG.normal(size=400), [-0.6, 0.6]),
}
WEIGHTS = [None, RNG.uniform(0.2, 3, 400)]
LIGHT = {"verbose": -1, "num_threads": 1, "boost_from_average": False, "num_leaves": 6, "poisson_max_delta_step": 1e-12}


def exported(model, library):
    module = {}
    exec(symderive.export(model, library), module)
    return SimpleNamespace(**module)


@pytest.mark.parametrize("weights", WEIGHTS, ids=["plain", "weighted"])
@pytest.mark.parametrize(
    ("model", "builtin", "start"), [("logistic", "binary:logistic", 0.5), ("poisson", "count:poisson", 1.0)]
)
def test_xgboost_reproduces_its_own_objective(model, builtin, start, weights):
    ours, y, settings = exported(model, "xgboost"), LABELS[model], {"max_depth": 3, "nthread": 1, "max_delta_step": 0}
    data = xgboost.DMatrix(X, y, weight=weights)
    expected = xgboost.train(settings | {"objective": builtin, "base_score": start}, data, 10).predict(data)
    native = xgboost.train(settings | {"base_score": 0.0}, data, 10, obj=ours.objective)
    np.testing.assert_allclose(ours.link(native.predict(data, output_margin=True)), expected, rtol=1e-4)
    wrapper = xgboost.XGBRegressor(objective=ours.sklearn_objective, base_score=0.0, n_estimators=10, **settings)
    margins = wrapper.fit(X, y, sample_weight=weights).predict(X, output_margin=True)
    np.testing.assert_allclose(ours.link(margins), expected, rtol=1e-4)


@pytest.mark.parametrize("weights", WEIGHTS, ids=["plain", "weighted"])
@pytest.mark.parametrize(("model", "builtin"), [("logistic", "binary"), ("poisson", "poisson")])
def test_lightgbm_reproduces_its_own_objective(model, builtin, weights):
    ours, y = exported(model, "lightgbm"), LABELS[model]
    expected, native = (
        lightgbm.train(LIGHT | {"objective": objective}, lightgbm.Dataset(X, y, weight=weights), 10)
        for objective in (builtin, ours.objective)
    )
    np.testing.assert_allclose(ours.link(native.predict(X, raw_score=True)), expected.predict(X), rtol=1e-5)
    wrapper = lightgbm.LGBMRegressor(objective=ours.sklearn_objective, n_estimators=10, **LIGHT)
    scores = wrapper.fit(X, y, sample_weight=weights).booster_.predict(X, raw_score=True)
    np.testing.assert_allclose(ours.link(scores), expected.predict(X), rtol=1e-5)


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("model", ["focal", "hinge", "softmax", "distillation"])
def test_other_objectives_train_through_both_apis(model, library):
    ours, several = exported(model, library), model in ("softmax", "distillation")
    y, classes = LABELS["softmax" if several else "logistic"], {"num_class": 3} if several else {}
    if library == "xgboost":
        settings = {"base_score": 0.0, "nthread": 1, "disable_default_eval_metric": True}
        booster = xgboost.train(settings | classes, xgboost.DMatrix(X, y), 30, obj=ours.objective)
        wrapper = xgboost.XGBClassifier(objective=ours.sklearn_objective, n_estimators=30, n_jobs=1).fit(X, y)
        scores = booster.predict(xgboost.DMatrix(X), output_margin=True), wrapper.predict(X, output_margin=True)
    else:
        booster = lightgbm.train(LIGHT | classes | {"objective": ours.objective}, lightgbm.Dataset(X, y), 30)
        wrapper = lightgbm.LGBMClassifier(objective=ours.sklearn_objective, n_estimators=30, **LIGHT).fit(X, y)
        scores = booster.predict(X, raw_score=True), wrapper.booster_.predict(X, raw_score=True)
    for z in scores:
        assert np.mean((ours.link(z).argmax(axis=1) if several else z > 0) == y) > 0.8


@pytest.mark.parametrize("library", ["xgboost", "lightgbm"])
def test_the_recipe_in_the_file_learns_a_target_far_from_zero(library):
    model = symderive.load("linear", loss="exp((yhat - y) / 2) - (yhat - y) / 2 - 1")
    scope = {"X": X, "y": 200 + SIGNAL, "xgboost": xgboost, "lightgbm": lightgbm}
    exec(symderive.export(model, library), scope)
    for recipe in re.findall(r"(?:^    .*\n)+", scope["__doc__"], re.MULTILINE):
        exec(textwrap.dedent(recipe), scope)
        assert np.sqrt(np.mean((scope.pop("yhat") - scope["y"]) ** 2)) < 0.3 * SIGNAL.std()


def test_the_starting_score_is_the_best_constant():
    y, weights = LABELS["poisson"], WEIGHTS[1]
    start = exported("poisson", "xgboost").starting_score(y, weights)
    assert start == pytest.approx(np.log(np.average(y, weights=weights)), abs=1e-3)


def test_the_hessian_is_positive_unless_the_true_one_is_asked_for():
    ours, z = exported("focal", "xgboost"), np.linspace(-900, 900, 3601, dtype=np.float32)
    before = z.copy()
    true, used = (ours.gradient_and_hessian(np.ones(len(z)), z, positive=flag)[1] for flag in (False, True))
    assert true.min() < 0 < used.min()
    assert (used == true)[true > 1e-16].all()
    assert (z == before).all()
    with pytest.raises(ValueError, match="0 or 1"):
        ours.gradient_and_hessian([-1, 1], [0.0, 0.0])


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        ("attention", "exactly one target"),
        (symderive.load("linear", loss="(z - y)**2 + w @ w"), "no score"),
        (symderive.load("linear", loss="(z - y)**2 * sum(x)"), "needs x"),
    ],
)
def test_a_model_that_cannot_be_an_objective_is_refused(model, reason):
    with pytest.raises(ModelError, match=reason):
        symderive.export(model, "xgboost")
