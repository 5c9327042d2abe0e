"""The evaluator, against values that are known in closed form or from mpmath."""

import decimal
import math
from concurrent.futures import ThreadPoolExecutor

import mpmath
import pytest

import symderive
from symderive.algebra.leaves import Entry
from symderive.algebra.numeric import Point
from symderive.algebra.partials import Partial
from symderive.algebra.quantities import derivative_of


def at(text, sizes=None, **values):
    """A function that gives any named quantity, or any derivative of such, at these values."""
    model = symderive.parse(text)
    names = model.quantities
    point = Point.of(model.program, sizes or {}, {names[name]: value for name, value in values.items()})

    def value(name, *by):
        quantity = derivative_of(names[name], *(names[each] for each in by)) if by else names[name]
        return point.floats(Entry(quantity), quantity.shape)

    value.point, value.names = point, names
    return value


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("lgamma(a) + digamma(a)", lambda a: mpmath.loggamma(a) + mpmath.digamma(a)),
        ("lgamma(-a)", lambda a: mpmath.log(abs(mpmath.gamma(-a)))),
        ("tanh(a)**pi * ndtr(-9 * a)", lambda a: mpmath.tanh(a) ** mpmath.pi * mpmath.ncdf(-9 * a)),
        ("softplus(a) / a**1.5 + atan(a) / 10", lambda a: mpmath.log1p(mpmath.exp(a)) / a**1.5 + mpmath.atan(a) / 10),
    ],
)
@pytest.mark.parametrize("digits", [80, 400])
def test_functions_have_all_their_digits(formula, expected, digits):
    value = at(f"a: Param\nloss = {formula}", a=1.25)
    found = value.point.in_digits(digits).value(Entry(value.names["loss"]))
    with mpmath.workdps(digits + 10):
        assert abs(mpmath.mpf(str(found)) / expected(mpmath.mpf(1.25)) - 1) < mpmath.mpf(10) ** (5 - digits)


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("a * log(a)", 0),
        ("a**a", 1),
        ("where(a > 0, log(a), 2)", 2),
        ("a * log(2 / a + 1)", 0),
        ("1 / a", math.nan),
        ("sin(a) * (1 + 1 / a)", math.nan),
        ("sin(a) / a", math.nan),
        ("sin(a) / sqrt(a)", math.nan),
        ("a * sqrt(a - 1)", math.nan),
    ],
)
def test_zero_hides_a_logarithm_but_not_a_pole(formula, expected):
    assert at(f"a: Param\nloss = {formula}", a=0)("loss") == pytest.approx(expected, nan_ok=True)


def test_a_shifted_entry_is_zero_outside_its_array_and_a_mask_hides_what_has_no_value():
    text = "x: Param[T]\nu[t: T] = x[t - 1] + x[2*t]\nloss = sum(log(x[t] - x[s]) for t in T for s in T if s < t)"
    value = at(text, {"T": 3}, x=[1, 2, 4])
    assert (value("u"), value("loss")) == ([1, 5, 2], pytest.approx(math.log(6)))


def test_a_long_recurrence_and_a_long_program_take_no_deep_recursion():
    text = "a: Param\nx: Input[T]\nh: State[T]\nfor t in T:\n    h[t] = h[t - 1] + a * x[t]\nloss = h[T - 1]"
    assert at(text, {"T": 3000}, a=2, x=[1] * 3000)("loss", "a") == 3000
    lines = "\n".join(f"u{n + 1} = u{n} + 1" for n in range(600))
    assert at(f"u0: Param\n{lines}\nloss = u600**2", u0=0)("loss", "u0") == 1200


def test_differences_give_any_derivative_and_none_at_a_kink():
    value = at("z: Param[K]\np = z**3\nloss = sum(p) + z[0] * z[1] + abs(z[0] - 1)", {"K": 2}, z=[1, 2])
    assert value("p", "z") == [[3, 0], [0, 12]]
    assert value("loss", "z") == pytest.approx([math.nan, 13], nan_ok=True)
    assert value("loss", "z", "z")[1][1] == 12


def test_a_direct_derivative_holds_other_names_fixed():
    value = at("a: Param\nb = a**2\nloss = a * b", a=3)
    loss, a = (Entry(value.names[name]) for name in ("loss", "a"))
    assert [value.point.floats(Partial(loss, a, direct)) for direct in (True, False)] == [9, 27]


def test_stop_gradient_is_held_fixed_in_a_second_difference_too():
    value = at("a: Param\nloss = stop_gradient(a) * a**2", a=3)
    assert (value("loss", "a"), value("loss", "a", "a")) == (18, 6)


def test_a_symmetric_matrix_moves_symmetrically():
    value = at("S: Param[2, 2]\nassert symmetric(S)\nloss = 4 * S[0, 1] + S[1, 1]", S=[[1, 2], [2, 5]])
    assert value("loss", "S") == [[0, 2], [2, 1]]


def test_a_singular_matrix_has_a_determinant_and_no_inverse():
    value = at("A: Param[2, 2]\nB = inv(A / 3)\nloss = det(A / 3)", A=[[3, 7], [6, 14]])
    assert (value("loss"), math.isnan(value("B")[0][0])) == (0, True)


def test_threads_and_the_callers_own_precision_change_nothing():
    value = at("a: Param\nloss = erf(a) * lgamma(a) / 3", a=0.5)
    loss = Entry(value.names["loss"])

    def compute(digits):
        with decimal.localcontext(prec=3):
            return value.point.having({}, digits).value(loss)

    with ThreadPoolExecutor(4) as pool, mpmath.workdps(5):
        results = [*pool.map(compute, range(80, 120))]
        assert mpmath.mp.dps == 5
    assert max(results) - min(results) < 1e-75
    assert float(results[0]) == pytest.approx(math.erf(0.5) * math.lgamma(0.5) / 3, rel=1e-14)
