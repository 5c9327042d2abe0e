from fractions import Fraction

import numpy as np
import pytest
import sympy

from symderive.training.basis import Basis, count_terms


def test_monomials_come_lowest_degree_first():
    assert Basis.raw(1, 3).names(["x"]) == ["x", "x^2", "x^3"]
    assert Basis.raw(2, 2).names(["a", "b"]) == ["a", "b", "a^2", "a*b", "b^2"]
    assert len(Basis.raw(4, 5).terms) == count_terms(4, 5) == 125


@pytest.mark.parametrize("centres", [(0.1, -7.3, 1e9), (0.0, 2.5, 0.0)])
def test_expansion_agrees_exactly_with_sympy(centres):
    basis = Basis(3, centres, (0.5, 4.0, 1.0))
    xs = sympy.symbols("a b c")
    ts = [(x - sympy.Rational(c)) / sympy.Rational(s) for x, c, s in zip(xs, centres, basis.scales, strict=True)]
    weights = np.array([Fraction(w) for w in np.random.default_rng(0).normal(size=len(basis.terms))])
    fitted = sum(w * sympy.prod(ts[j] for j in term) for w, term in zip(weights, basis.terms, strict=True))
    polynomial = sympy.Poly(fitted, *xs)

    raw, constant = basis.expand(weights)
    assert raw.tolist() == [polynomial.coeff_monomial(sympy.prod(xs[j] for j in term)) for term in basis.terms]
    assert constant.item() == polynomial.coeff_monomial(1)


def test_the_rounding_restores_thirty_digits():
    x = np.random.default_rng(0).uniform(-9, 3, 5)
    basis, values = Basis.around([x], 10, centre=True), np.empty((10, 5))
    basis.fill(values, [x])
    lost = basis.rounding(values, [x])
    for i in range(5):
        exact = ((Fraction(x[i]) - Fraction(basis.centres[0])) / Fraction(basis.scales[0])) ** 10
        assert abs((Fraction(values[9, i]) + Fraction(lost[9, i])) / exact - 1) < 1e-29
