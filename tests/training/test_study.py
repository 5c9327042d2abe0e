import numpy as np
import pytest

import symderive
from symderive.training.optimisers.options import Options
from symderive.training.splits import Shares, split
from symderive.training.study import Plan, run_study
from symderive.training.tables.selection import Request
from symderive.training.tables.table import Table

X = np.linspace(-1, 1, 40)
Y = X**3 - X + np.random.default_rng(0).normal(0, 0.05, 40)
PARTS = split(40, Shares(), 0)


def study(columns, model="linear", **plan):
    return run_study(symderive.load(model), Table.of(columns), Plan(Request(("y",)), **plan))


def test_metrics_are_those_of_a_fit_to_the_training_rows():
    result = study({"x": X, "y": Y}, degrees=(3,))
    curve = np.polynomial.Polynomial.fit(X[PARTS["train"]], Y[PARTS["train"]], 3)
    for part, rows in PARTS.items():
        squares = np.mean((curve(X[rows]) - Y[rows]) ** 2)
        assert result.metrics[part].figures() == pytest.approx({"loss": squares / 2, "rmse": squares**0.5})


def test_test_rows_change_neither_the_choice_nor_the_fit():
    x, y = X.copy(), Y.copy()
    x[PARTS["test"]], y[PARTS["test"]] = 1e6, -50
    plan = {"degrees": (1, 3, 9), "penalties": (0.001, 1.0)}
    plain, spoiled = study({"x": X, "y": Y}, **plan), study({"x": x, "y": y}, **plan)
    assert np.array_equal(plain.fit.params["w"], spoiled.fit.params["w"])
    assert [one.verdict for one in plain.candidates] == [one.verdict for one in spoiled.candidates]
    assert all("test" not in one.metrics for one in plain.candidates)
    best = min(plain.candidates, key=lambda one: one.metrics["validation"].loss)
    assert (plain.fit.degree, plain.fit.l2) == (best.fit.degree, best.fit.l2)


def test_levels_come_from_the_training_rows_only():
    group = np.array(["a", "b"] * 20)
    group[PARTS["test"][0]] = "c"
    result = study({"x": X, "group": group, "y": Y})
    assert result.fit.features == ["x", "group=b"]
    assert result.metrics["test"].rows == len(PARTS["test"]) - 1
    assert "1 test row" in " ".join(result.fit.notes)


def test_of_degrees_that_all_fit_exactly_the_lowest_wins():
    result = study({"x": X, "y": 1 + X**2}, degrees=tuple(range(8)))
    assert [one.verdict for one in result.candidates] == ["underfits"] * 2 + ["best"] + [""] * 5


def test_a_class_too_rare_to_split_is_named_and_trained_on():
    labels = ["solo", *["a", "b", "b"] * 13]
    result = study({"x": X, "y": labels}, "softmax", options=Options(seed=3), penalties=(0.1,))
    assert "'solo' (1 row)" in " ".join(result.fit.notes)
    assert result.metrics["train"].confusion[2].sum() == 1


@pytest.mark.parametrize("rows", [1, 2, 3])
def test_a_tiny_table_is_fitted_with_the_parts_that_it_can_fill(rows):
    result = study({"x": X[:rows], "y": Y[:rows]})
    assert sum(result.rows.values()) == rows
    assert result.metrics["train"].loss < 1e-25
