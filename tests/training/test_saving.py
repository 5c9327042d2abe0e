import copy
import csv
import json
import random
from pathlib import Path

import numpy as np
import pytest

import symderive
from symderive.errors import DataError, SymderiveError
from symderive.training.fit import Fit
from symderive.training.predictions import Predictions
from symderive.training.tables.reading import Reading, read_blocks
from tests.training_runs import as_csv, overlapping, predicted, trained

# Written by the first release. They must open, unchanged, in every later one. NAME.csv is what it predicted.
RELEASED = Path(__file__).with_name("version_1")
VERSION_1 = RELEASED / "trees.json"
NEW_ROWS = {"soil": ["clay", "sand", "loam"], "height": [21.0, 18.5, 25.0]}


def test_a_fit_of_version_1_predicts_what_its_raw_coefficients_say():
    params = json.loads(VERSION_1.read_text())["params"]
    x = np.array([[21, 21**2, 0, 0], [18.5, 18.5**2, 0, 1], [25, 25**2, 1, 0]])
    odds = np.exp(x @ np.array(params["W"]).T + params["b"])
    fit = symderive.load_fit(VERSION_1)
    assert fit.features == ["height", "height^2", "soil=loam", "soil=sand"]
    np.testing.assert_allclose(fit.probabilities(NEW_ROWS), odds / odds.sum(axis=1, keepdims=True))
    assert fit.predict(NEW_ROWS).tolist() == [["ash", "elm", "oak"][i] for i in odds.argmax(axis=1)]


@pytest.mark.parametrize("name", ["polynomial", "flipped", "unconverged", "soft_labels", "network"])
def test_a_fit_of_version_1_predicts_as_it_did_and_again_once_saved(tmp_path, name):
    symderive.load_fit(RELEASED / f"{name}.json").save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text())["version"] == 2
    header, *rows = csv.reader((RELEASED / f"{name}.csv").read_text().splitlines())
    for saved in (RELEASED / f"{name}.json", tmp_path / "again.json"):
        columns, notes = predicted(saved, (RELEASED / "new.csv").read_text())
        assert list(columns) == header
        for now, then in zip(columns.values(), zip(*rows, strict=True), strict=True):
            assert now == list(then) or np.allclose(np.array(now, float), np.array(then, float), rtol=1e-12, atol=0)
        assert ("Not converged" in notes) == (name == "unconverged")


@pytest.mark.parametrize("degree", [0, 1, 3])
def test_a_fit_comes_back_bit_for_bit(tmp_path, degree):
    a, b, y = overlapping()
    X = np.column_stack([a, b])
    fit = symderive.train(symderive.load("focal", settings={"gamma": 1.5}), X, y > 0, degree=degree, l2=0.01)
    fit.save(tmp_path / "fit.json")
    again = symderive.load_fit(tmp_path / "fit.json")
    assert again.to_json() == fit.to_json()
    assert np.array_equal(again.probabilities(X), fit.probabilities(X))
    assert again.predict(X).dtype == bool


def test_raw_coefficients_beyond_float64_do_not_stop_a_fit():
    x = np.linspace(1, 2, 30)
    fit = Fit.from_json(symderive.train("linear", x * 1e-80, x**5, degree=5).to_json())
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
        Fit.from_json(VERSION_1.read_text().replace(old, new))


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


@pytest.mark.parametrize("version", [1, 2])
def test_any_mutation_is_refused_or_predicts(tmp_path, version):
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
    (tmp_path / "new.csv").write_text(as_csv(**NEW_ROWS))
    table = as_csv(soil=NEW_ROWS["soil"] * 4, height=[f"{i}.5 cm" for i in range(12)], y=list("aabb") * 3)
    trained("softmax", table, f"--l2 1 --degree 2 -o {tmp_path / 'fit.json'}")
    original = json.loads((VERSION_1 if version == 1 else tmp_path / "fit.json").read_text())
    rng, refused = random.Random(0), 0
    for _ in range(1000):
        saved = copy.deepcopy(original)
        holder, key = rng.choice(list(places(saved)))
        if rng.random() < 0.2:
            del holder[key]
        else:
            holder[key] = rng.choice(odd)
        try:
            fit = Fit.from_json(json.dumps(saved))
            assert Fit.from_json(fit.to_json())._repr_html_()
            fit.predict(NEW_ROWS)
            blocks = read_blocks(tmp_path / "new.csv", Reading(like=fit.binding.style))
            assert b"".join(Predictions(fit, blocks)).count(b"\n") == 4
        except SymderiveError:
            refused += 1
    assert 500 < refused < 1000
