import copy
import json
import random
from pathlib import Path

import numpy as np
import pytest

import symderive
from symderive.errors import DataError, SymderiveError
from symderive.training.predictions import Predictions
from symderive.training.saving import dumps, loads
from symderive.training.tables.table import Table
from tests.training_runs import overlapping

# Written by the first release. It must open, unchanged, in every later one.
VERSION_1 = Path(__file__).with_name("fit_version_1.json")
NEW_ROWS = {"soil": ["clay", "sand", "loam"], "height": [21.0, 18.5, 25.0]}


def test_a_fit_of_version_1_predicts_what_its_raw_coefficients_say():
    params = json.loads(VERSION_1.read_text())["params"]
    x = np.array([[21, 21**2, 0, 0], [18.5, 18.5**2, 0, 1], [25, 25**2, 1, 0]])
    odds = np.exp(x @ np.array(params["W"]).T + params["b"])
    fit = symderive.load_fit(VERSION_1)
    assert fit.features == ["height", "height^2", "soil=loam", "soil=sand"]
    np.testing.assert_allclose(fit.probabilities(NEW_ROWS), odds / odds.sum(axis=1, keepdims=True))
    assert fit.predict(NEW_ROWS).tolist() == [["ash", "elm", "oak"][i] for i in odds.argmax(axis=1)]


@pytest.mark.parametrize("degree", [0, 1, 3])
def test_a_fit_comes_back_bit_for_bit(tmp_path, degree):
    a, b, y = overlapping()
    X = np.column_stack([a, b])
    fit = symderive.train(symderive.load("focal", settings={"gamma": 1.5}), X, y > 0, degree=degree, l2=0.01)
    fit.save(tmp_path / "fit.json")
    again = symderive.load_fit(tmp_path / "fit.json")
    assert dumps(again) == dumps(fit)
    assert np.array_equal(again.probabilities(X), fit.probabilities(X))
    assert again.predict(X).dtype == bool


def test_raw_coefficients_beyond_float64_do_not_stop_a_fit():
    x = np.linspace(1, 2, 30)
    fit = loads(dumps(symderive.train("linear", x * 1e-80, x**5, degree=5)))
    np.testing.assert_allclose(fit.predict(x * 1e-80), x**5)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ('"version": 1', '"version": 3', "needs a newer symderive"),
        ('"symderive-fit"', '"other"', "not a saved fit"),
        ("{", "[" * 100_000, "not valid JSON"),
        ('"degree": 2', '"degree": 3', "W must be numbers of shape"),
        ('"degree": 2', '"degree": 1000000000000', "degree"),
        ('"ash"', '"elm"', "two classes are alike"),
        ('"ash"', '"\\ud800"', "must be text"),
        ("softmax(z)", "__import__('os').getcwd()", "its model"),
    ],
    ids=lambda text: text[:20],
)
def test_a_damaged_fit_is_refused_by_its_cause(old, new, words):
    with pytest.raises(DataError, match=words):
        loads(VERSION_1.read_text().replace(old, new))


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def test_any_mutation_is_refused_or_predicts():
    odd = [
        None,
        True,
        0,
        -1,
        3,
        10**400,
        1e308,
        5e-324,
        float("nan"),
        "",
        "x",
        "soil",
        [],
        [[]],
        [1],
        {},
        {"a": 1},
    ]
    original, rng, refused = json.loads(VERSION_1.read_text()), random.Random(0), 0
    for _ in range(1500):
        saved = copy.deepcopy(original)
        holder, key = rng.choice(list(places(saved)))
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = rng.choice(odd)
        try:
            assert b"".join(Predictions(loads(json.dumps(saved)), [Table.of(NEW_ROWS)])).count(b"\n") == 4
        except SymderiveError:
            refused += 1
    assert 750 < refused < 1500
