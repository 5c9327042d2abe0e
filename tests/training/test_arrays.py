"""A data frame's own types, masks and level order."""

import re

import numpy as np
import pandas as pd
import pytest

import symderive
from symderive.errors import DataError
from tests.training_runs import overlapping

A, B, Y = overlapping()
HIDDEN = np.arange(80) == 5


@pytest.mark.parametrize(
    ("X", "y"),
    [
        (np.ma.array(A, mask=HIDDEN), B),
        ({"a": np.ma.array(A, mask=HIDDEN)}, B),
        (A, np.ma.array(B, mask=HIDDEN)),
        (pd.DataFrame({"a": pd.Series(Y, dtype="Int64").mask(HIDDEN)}), B),
        (pd.DataFrame({"a": pd.Series(Y, dtype="boolean").mask(HIDDEN)}), B),
        (pd.DataFrame({"a": pd.Series(Y, dtype="category").mask(HIDDEN)}), B),
        (pd.DataFrame({"a": pd.Series(pd.to_datetime(Y, unit="D", utc=True)).mask(HIDDEN)}), B),
    ],
)
def test_what_is_masked_is_missing(X, y):
    with pytest.raises(DataError, match="misses a value in row 5"):
        symderive.train("linear", X, y)


def test_a_row_with_a_gap_gets_no_class():
    fit = symderive.train("logistic", A, Y)
    for X in (np.ma.array(A, mask=HIDDEN), np.where(HIDDEN, np.nan, A)):
        with pytest.raises(DataError, match="row 5"):
            fit.predict(X)


def test_a_categorical_has_levels_in_their_order():
    dose = np.resize([10, 2, 5, 2], 80)
    frame = pd.DataFrame({"dose": pd.Categorical(dose, [5, 10, 99, 2])})
    fit = symderive.train("linear", frame, dose**2)
    assert fit.features == ["dose=10", "dose=2"]
    np.testing.assert_allclose([fit.params["b"], *fit.params["w"]], [25, 75, -21])
    np.testing.assert_allclose(fit.predict({"dose": [2, 10.0]}), [4, 100])


@pytest.mark.parametrize("levels", [["well", "ill"], [7, 3]])
def test_a_categorical_target_has_classes_in_their_order(levels):
    fit = symderive.train("logistic", A, pd.Series(pd.Categorical.from_codes(Y, levels)))
    assert fit.classes == levels
    np.testing.assert_allclose(fit.params["w"], symderive.train("logistic", A, Y).params["w"])


def test_digits_kept_as_text_and_named_columns_are_levels():
    codes = np.resize([11, 12, 20], 80)
    assert symderive.train("linear", pd.DataFrame({"zip": codes.astype(str)}), B).features == ["zip=12", "zip=20"]
    assert symderive.train("linear", pd.DataFrame({"r": ["EU", "NA"] * 40}), B).features == ["r=NA"]
    assert symderive.train("linear", {"zip": codes}, B, categories=["zip"]).features == ["zip=12", "zip=20"]
    X = np.column_stack([codes, A])
    fit = symderive.train("linear", X, 2 * A + (codes == 20), categories=[0])
    np.testing.assert_allclose(fit.predict([[20, 1.0], [12, 0.5]]), [3, 1])


def test_zoned_times_and_durations_are_seconds():
    hours = pd.to_timedelta(np.arange(80), unit="h")
    when = pd.Timestamp("2024-03-30", tz="Europe/Paris") + hours
    for column in (when, hours, list(hours.to_pytimedelta())):
        np.testing.assert_allclose(
            symderive.train("linear", {"t": pd.Series(column)}, np.arange(80)).params["w"], 1 / 3600
        )
    fit = symderive.train("linear", pd.DataFrame({"t": when}), np.arange(80))
    np.testing.assert_allclose(
        fit.predict(pd.DataFrame({"t": when.tz_convert("Asia/Tokyo")})), np.arange(80), atol=1e-6
    )


def test_a_fit_shows_itself_in_a_notebook_with_names_as_text():
    html = symderive.train("linear", {"<script>": A, "g": ["a&b", "c"] * 40}, 3 * A + 1)._repr_html_()
    assert "<script>" not in html
    assert re.search(r"w\[&lt;script&gt;\]</td><td[^>]*>3<", html)
    assert all(text in html for text in ("w[g=c]", "80 rows", "converged"))
