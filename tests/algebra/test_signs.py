import random
from fractions import Fraction

import mpmath
import pytest

import symderive
from symderive.algebra.leaves import Entry
from symderive.algebra.signs import Signs

HEADER = """
y: OneHot[K]; q: Probs[K]; t: Binary; n: Count; z: Param[K]; v: Param[D]; s: Param; e: Const = 0.4
p = softmax(z)
"""


def bounds(formula, **options):
    model = symderive.parse(f"{HEADER}\nh = {formula}\nloss = s + sum(h * ones(K))")
    return Signs(model.graph, **options).bounds(Entry(model.quantities["h"]))


@pytest.mark.parametrize(
    ("formula", "sign"),
    [
        *((text, ">") for text in ["1 - p", "p - p**2", "1 - y @ p", "q @ exp(z)", "1 + z @ z", "K - 1", "e", "2**s"]),
        *((text, ">") for text in ["1 - tanh(s)**2", "1 - exp(-exp(s))", "erfc(s)", "1 - log(2)", "-log(ndtr(s))"]),
        *((text, "≥") for text in ["z @ z", "y", "1 - t", "n", "D - 1", "cosh(s) - 1", "sqrt(s)", "log1p(s**2)"]),
        *((text, "≥") for text in ["1 + sin(s)", "relu(s)", "1 - minimum(s, 1)", "1 - 0.1 * t - 0.9", "K - 2"]),
        *((text, "?") for text in ["1 - 2 * p", "K - 3", "1 - e", "s**3", "1 / s", "log(n)", "1 - q @ exp(z)"]),
    ],
)
def test_signs(formula, sign):
    found = bounds(formula)
    assert (">" if found.positive else "≥" if found.nonnegative else "?") == sign


def test_no_size_is_taken_to_be_large():
    assert bounds("1 - e * K / (K - 1)", fixed=True).positive
    assert not bounds("1 - 1.5 * e * K / (K - 1)", fixed=True).nonnegative


def test_random_formulas_keep_within_their_bounds():
    functions = {name: getattr(mpmath, name) for name in ["exp", "tanh", "sin", "cosh", "erf", "erfc", "atan"]}
    functions |= {"abs": abs, "maximum": max, "minimum": min, "sigmoid": mpmath.sigmoid, "ndtr": mpmath.ncdf}
    forms = [f"{name}({{}})" for name in functions if "imum" not in name] + ["maximum({}, {})", "minimum({}, {})"]
    forms += 3 * ["({} + {})", "({} - {})", "({} * {})", "({})**2"] + ["1 / (2 + abs({}))", "abs({})**1.5", "({})**3"]
    rng = random.Random(0)

    def formula(depth):
        if not depth:
            return rng.choice(["s", "t", "n", "sigmoid(s)", "sigmoid(s)", "D", "(t + 1 / D)"])
        return rng.choice(forms).format(formula(depth - 1), formula(rng.randrange(depth)))

    for text in (formula(rng.randint(1, 2)) for _ in range(200)):
        low, high, open_low, open_high = bounds(text)
        for _ in range(10):
            values = {"s": rng.choice([0, 1, -1, -2.5]), "t": rng.randrange(2), "n": rng.randrange(3)}
            values["D"] = rng.randint(1, 3)
            with mpmath.workdps(80):
                value = eval(text, functions | {name: mpmath.mpf(number) for name, number in values.items()})
                value = Fraction(mpmath.nstr(mpmath.chop(mpmath.mpf(value), 1e-75), 70))
            assert low - Fraction(1, 10**60) <= value <= high + Fraction(1, 10**60), text
            assert not (open_low and value == low) and not (open_high and value == high), text
