import tracemalloc

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.preprocessing import PolynomialFeatures

import symderive
from symderive.errors import DataError, ModelError
from tests.training_runs import overlapping

A, B, Y = overlapping()
X = np.column_stack([A, B])
AFFINE = "x: Input[D]\nw: Param[D]\nb: Param\nz = w @ x + b\n"
NO_BIAS = "x: Input[D]\ny: Real\nw: Param[D]\nyhat = w @ x\nloss = (yhat - y)**2"


def least_squares(X, y):
    return np.linalg.lstsq(np.column_stack([X, np.ones(len(X))]), y)[0]


@pytest.mark.parametrize("degree", [1, 3])
def test_without_standardising_the_penalty_is_on_the_raw_monomials(degree):
    raw = PolynomialFeatures(degree, include_bias=False).fit_transform(X + 1)
    peer = LogisticRegression(C=1 / (0.1 * len(X)), solver="newton-cholesky", tol=1e-12).fit(raw, Y)
    fit = symderive.train("logistic", X + 1, Y, l2=0.1, standardize=False, degree=degree)
    np.testing.assert_allclose(fit.params["w"], peer.coef_[0], atol=1e-6)
    np.testing.assert_allclose(fit.probabilities(X + 1), peer.predict_proba(raw), atol=1e-6)
    assert fit.predict(X + 1).tolist() == peer.predict(raw).tolist()

    ridge = symderive.train("linear", X + 1, Y, l2=0.1, standardize=False, degree=degree)
    np.testing.assert_allclose(ridge.params["w"], Ridge(alpha=0.1 * len(X)).fit(raw, Y).coef_, atol=1e-10)


@pytest.mark.parametrize("degree", [None, 2])
@pytest.mark.parametrize(("scale", "shift"), [(1e-30, 0), (1e30, 0), (3600, 1.7e9)])
def test_units_never_change_the_predictions(scale, shift, degree):
    moved = X * [scale, 1] + [shift, 0]
    fits = [symderive.train("logistic", rows, Y, l2=0.1, degree=degree) for rows in (X, moved)]
    np.testing.assert_allclose(fits[1].probabilities(moved), fits[0].probabilities(X), atol=1e-6)


def test_raw_coefficients_give_the_same_polynomial():
    x = np.arange(10.0, 31)
    fit = symderive.train("linear", x, 5 - 4 * x + 3 * x**2 + 0.5 * x**4, degree=4)
    assert fit.features == ["x", "x^2", "x^3", "x^4"]
    np.testing.assert_allclose([fit.params["b"], *fit.params["w"]], [5, -4, 3, 0, 0.5], atol=1e-13)


def test_a_model_without_a_bias_keeps_passing_through_zero():
    x = np.linspace(5, 9, 20)
    fit = symderive.train(symderive.parse(NO_BIAS), x, 3 + x, degree=2)
    np.testing.assert_allclose(fit.params["w"], np.linalg.lstsq(np.column_stack([x, x**2]), 3 + x)[0])
    assert fit.predict([0.0]) == 0


def test_raw_coefficients_of_a_hidden_layer_give_the_same_network():
    fit = symderive.train(symderive.load("mlp", settings={"H": 3}), X + 4, Y, degree=2, l2=0.01)
    raw = PolynomialFeatures(2, include_bias=False).fit_transform(X + 4)
    np.testing.assert_allclose(symderive.compile(fit.model).predict(**fit.params, x=raw), fit.probabilities(X + 4))


@pytest.mark.parametrize(
    "labels", [("no", "yes"), (0, 1), (1, 2), (-1, 1), (False, True), (0.0, 1.0), (5, 10**12)], ids=str
)
@pytest.mark.parametrize("model", ["logistic", "hinge", "softmax"])
def test_any_two_labels_give_the_same_fit_and_come_back(model, labels):
    plain, fit = (symderive.train(model, X, y, l2=0.1) for y in (Y, np.array(labels)[Y]))
    assert fit.classes == list(labels)
    assert fit.objective == plain.objective
    assert fit.predict(X).tolist() == np.array(labels)[plain.predict(X)].tolist()


def test_positive_reorders_the_classes():
    plain, flipped = (symderive.train("logistic", X, Y, positive=label) for label in (1, 0))
    assert (plain.classes, flipped.classes) == ([0, 1], [1, 0])
    np.testing.assert_allclose(flipped.params["w"], -plain.params["w"])
    assert flipped.predict(X).tolist() == plain.predict(X).tolist()


@pytest.mark.parametrize(
    ("rest", "boundary", "probable"),
    [
        ("y: Binary\nloss = softplus(z) - y*z", 0, False),
        ("y: Binary\nyhat = z\nloss = (yhat - y)**2", 0.5, False),
        ("y: Sign\nyhat = tanh(z)\nloss = softplus(-2*y*z)", 0, False),
        ("y: Sign\nyhat = sigmoid(z)\nloss = softplus(-y*z)", 0, True),
    ],
)
def test_the_class_is_read_from_whatever_the_model_predicts(rest, boundary, probable):
    fit = symderive.train(symderive.parse(AFFINE + rest), X, Y)
    assert fit.predict(X).tolist() == (X @ fit.params["w"] + fit.params["b"] > boundary).tolist()
    if probable:
        np.testing.assert_allclose(fit.probabilities(X).sum(axis=1), 1)
    else:
        with pytest.raises(ModelError, match="not a probability"):
            fit.probabilities(X)


def test_an_extra_scalar_parameter_is_fitted():
    model = symderive.parse(AFFINE + "y: Real\ns: Param\nloss = s + ((z - y) / exp(s))**2 / 2")
    y = A + np.random.default_rng(1).normal(0, 3, len(A))
    fit, best = symderive.train(model, X, y), least_squares(X, y)
    np.testing.assert_allclose(fit.params["w"], best[:2], atol=1e-5)
    assert np.exp(fit.params["s"]) == pytest.approx(np.std(y - X @ best[:2]), rel=1e-5)


def test_a_vector_target_is_fitted_entry_by_entry():
    text = "x: Input[D]\ny: Real[K]\nW: Param[D, K]\nb: Param[K]\nyhat = x @ W + b\nloss = sum((yhat - y)**2)"
    y = np.column_stack([A**3, A * B, Y])
    fit = symderive.train(symderive.parse(text), X + 3, y, degree=2)
    best = least_squares(PolynomialFeatures(2, include_bias=False).fit_transform(X + 3), y)
    np.testing.assert_allclose(np.vstack([fit.params["W"], fit.params["b"]]), best, atol=1e-9)


def test_classes_may_come_as_labels_or_as_rows_of_a_matrix():
    for model in ("softmax", "distillation"):
        labels, matrix = (symderive.train(model, X, y) for y in (Y, np.eye(2)[Y]))
        assert labels.objective == pytest.approx(matrix.objective, rel=1e-12)
        assert labels.predict(X).tolist() == matrix.predict(X).tolist()


def test_one_column_of_classes_trains_each_against_the_rest():
    text = "x: Input[D]\ny: Sign[K]\nW: Param[K, D]\nb: Param[K]\nz = W @ x + b\nloss = sum(softplus(-y*z))"
    labels = np.array(["a", "b", "c"])[Y + (np.arange(80) % 3 == 0)]
    fit = symderive.train(symderive.parse(text), X, labels)
    peers = [LogisticRegression(C=1e12, tol=1e-12).fit(X, labels == label) for label in "abc"]
    scores = np.column_stack([peer.decision_function(X) for peer in peers])
    np.testing.assert_allclose(X @ fit.params["W"].T + fit.params["b"], scores, atol=1e-5)
    assert fit.predict(X).tolist() == ["abc"[k] for k in scores.argmax(axis=1)]


def test_a_baseline_predicts_for_every_row_and_a_residual_for_none():
    baseline = symderive.parse("x: Input[D]\ny: Real\nb: Param\nyhat = b\nloss = (yhat - y)**2")
    np.testing.assert_allclose(symderive.train(baseline, X, Y).predict(X[:3]), [Y.mean()] * 3, strict=True)
    residual = symderive.train(symderive.parse(AFFINE + "y: Real\nyhat = z - y\nloss = yhat**2"), X, Y)
    with pytest.raises(ModelError, match="predicts nothing"):
        residual.predict(X)


def test_named_columns_may_hold_categories():
    group = np.array(["a", "b", "c", "b"] * 20)
    fit = symderive.train("linear", {"group": group, "x": A}, 2 * A + (group == "c"))
    assert fit.features == ["x", "group=b", "group=c"]
    np.testing.assert_allclose(fit.predict({"x": [1, 1], "group": ["c", "a"]}), [3, 2])
    with pytest.raises(DataError, match="'d' in row 0, a category that training never saw"):
        fit.predict({"x": [1], "group": ["d"]})


@pytest.mark.parametrize(
    ("model", "X", "y", "words"),
    [
        ("linear", X, Y[:-1], "80 rows, but y has 79"),
        ("linear", X[:0], Y[:0], "one row for each example"),
        ("linear", X[None], Y, "shape"),
        ("linear", [["a", "b"]], [1], "real numbers"),
        ("linear", X + 1j, Y, "real numbers"),
        ("linear", X, X, "target is one value"),
        ("linear", X, np.where(np.arange(80) == 3, np.nan, Y), "row 3"),
        ("linear", {"a": [1, None, 3]}, [1, 2, 3], "row 1"),
        ("poisson", X, np.where(np.arange(80) == 7, -1, Y), "-1 in row 7"),
        ("logistic", X, np.where(np.arange(80) == 9, 2, Y), "'2' in row 9"),
        ("logistic", X, np.where(np.arange(80) == 9, np.nan, Y), "nan in row 9"),
        ("logistic", X, 0 * Y, "only one class"),
        ("softmax", X, A, "too many to be classes"),
    ],
)
def test_bad_arrays_are_refused_by_their_cause(model, X, y, words):
    with pytest.raises(DataError, match=words):
        symderive.train(model, X, y)


def test_a_model_that_no_table_can_train_is_refused():
    with pytest.raises(ModelError, match="needs an input or a target"):
        symderive.train(symderive.parse("w: Param; loss = w**2"), X)
    with pytest.raises(DataError, match="x to have 3 entries"):
        symderive.train(symderive.parse(NO_BIAS.replace("[D]", "[3]")), X, Y)


def test_a_memory_mapped_table_is_never_loaded_whole(tmp_path):
    rng = np.random.default_rng(0)
    np.save(tmp_path / "X.npy", rng.standard_normal((100_000, 100), np.float32))
    X = np.load(tmp_path / "X.npy", mmap_mode="r")
    y = X[:, 0] + rng.logistic(size=len(X)) > 0
    symderive.train("logistic", X[:500], y[:500])
    tracemalloc.start()
    try:
        fit = symderive.train("logistic", X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert fit.params["w"][0] == pytest.approx(1, abs=0.05)
    assert peak < X.nbytes


@pytest.mark.parametrize(
    ("score", "slope", "sign"), [("w @ x - b", 1, -1), ("b - w @ x", -1, 1), ("0.5 * w @ x + b", 0.5, 1)]
)
@pytest.mark.parametrize("loss", ["softplus(-y * z)", "maximum(0, 1 - y * z)"])
def test_any_spelling_of_a_linear_score_gives_the_same_fit(score, slope, sign, loss):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    y, X = X[:, 0] + rng.logistic(size=200) > 0.3, X * [3600, 1] + [1.7e9, 0]
    head = "x: Input[D]; y: Sign; w: Param[D]; b: Param; z = "
    plain, other = (symderive.train(symderive.parse(f"{head}{z}; loss = {loss}"), X, y) for z in ("w @ x + b", score))
    assert other.converged
    np.testing.assert_allclose(slope * other.params["w"], plain.params["w"], rtol=1e-6)
    np.testing.assert_allclose(sign * other.params["b"], plain.params["b"], rtol=1e-6)
    assert (other.predict(X) == plain.predict(X)).all()


def test_a_loss_may_use_the_number_of_features():
    X, y = np.random.default_rng(0).normal(size=(50, 4)), np.arange(50) % 2
    scaled = symderive.train(symderive.load("logistic", loss="softplus(z / sqrt(D)) - y * z / sqrt(D)"), X, y)
    np.testing.assert_allclose(scaled.params["w"], 2 * symderive.train("logistic", X, y).params["w"], rtol=1e-6)


def test_a_model_whose_matrix_is_singular_at_zero_trains():
    rng = np.random.default_rng(0)
    X, Y = rng.normal(size=(200, 1)), rng.normal(size=(200, 2)) @ [[1, 0.5], [0, 2]]
    model = symderive.parse("""
        x: Input[D]; y: Real[K]; W: Param[K, D]; L: Param[K, K]
        yhat = W @ x; r = y - yhat; S = L @ L.T; loss = logdet(S) + r @ inv(S) @ r
    """)
    L, residuals = symderive.train(model, X, Y).params["L"], Y - X @ np.linalg.lstsq(X, Y)[0]
    np.testing.assert_allclose(L @ L.T, residuals.T @ residuals / 200, rtol=1e-5)
