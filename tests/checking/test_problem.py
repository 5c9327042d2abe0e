"""Messages for code and parameters that cannot be checked."""

import numpy as np
import pytest

from symderive import check_gradient
from symderive.checking.usercode import UserCodeError

POINT = {"w": np.arange(6.0).reshape(2, 3), "b": 1.0}


def loss(w, b):
    return np.sum(w**2) + b


def grad(w, b):
    return {"w": 2 * w, "b": 1}


def place(function, offset):
    return f"(test_problem.py, line {function.__code__.co_firstlineno + offset})"


def missing_key(w, b):
    slope = 1
    return {"b": slope}


def transposed(w, b):
    return {"w": 2 * w.T, "b": 1}


def not_a_number(w, b):
    unit = w / w
    return {"w": 2 * w * unit, "b": 1}


@pytest.mark.parametrize(
    ("faulty", "words", "offset"),
    [
        (missing_key, "The key 'w' is missing", 2),
        (transposed, "shape (3, 2), but w has shape (2, 3)", 1),
        (not_a_number, "NaN at w[0, 0]", 1),
    ],
)
def test_a_faulty_gradient_is_wrong_and_the_others_are_still_judged(faulty, words, offset):
    w, b = check_gradient(loss, faulty, POINT).params.values()
    assert (w.verdict, b.verdict) == ("wrong", "right")
    assert words in w.diagnosis
    assert place(faulty, offset) in w.diagnosis


def raises(w, b):
    return np.linalg.inv(w)


def infinite(w, b):
    logs = np.log(w)
    return logs.sum()


def unreduced(w, b):
    return w**2


@pytest.mark.parametrize(
    ("faulty", "words"),
    [(raises, "loss raised LinAlgError"), (infinite, "loss is -inf"), (unreduced, "one real number")],
)
def test_a_loss_without_a_value_is_an_error_with_its_line(faulty, words):
    with pytest.raises(UserCodeError, match=words) as caught:
        check_gradient(faulty, grad, POINT)
    assert place(faulty, 1) in str(caught.value)


def test_several_gradients_must_come_in_a_dict():
    with pytest.raises(UserCodeError, match="a dict with the keys w, b"):
        check_gradient(loss, lambda w, b: (2 * w, 1), POINT)


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({}, "nothing to check"),
        ([], "nothing to check"),
        ({"w": [1, np.nan]}, r"NaN at w\[1\]"),
        ({"w": "text"}, "real numbers"),
        ({"w": [1j]}, "real numbers"),
        ({"w": [[1], [2, 3]]}, "real numbers"),
        ({1: 2.0}, "must be strings"),
    ],
)
def test_unusable_parameters_are_refused(params, words):
    with pytest.raises(UserCodeError, match=words):
        check_gradient(loss, grad, params)
