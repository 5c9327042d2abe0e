import pytest

import symderive
from symderive.calculus.dimensions import dimensions
from tests.curves import model_of


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("b1*(1 - exp(-b2*x))", [{"y": 1}, {"x": -1}]),
        ("b1*x/(b2 + x)", [{"y": 1}, {"x": 1}]),
        ("b1/b2 * exp(-((x - b3)/b2)**2)", [{"x": 1, "y": 1}, {"x": 1}, {"x": 1}]),
        ("(b1 + b2*x**2)/(1 + b3*sqrt(x))", [{"y": 1}, {"x": -2, "y": 1}, {"x": -0.5}]),
        ("b1*(x/b2)**b3", [{"y": 1}, {"x": 1}, {}]),
    ],
)
def test_each_parameter_gets_its_unit(formula, expected):
    model = symderive.parse(model_of(formula, len(expected)))
    assert [
        one.unit for one in dimensions(model.graph, model.params, (*model.inputs, *model.targets)).values()
    ] == expected


def test_a_parameter_under_an_exponential_is_a_logarithm():
    model = symderive.parse("y: Real\nm: Param\nc: Param\ns = c / 2\nloss = (y - m)**2 * exp(-2*s) + s")
    assert dimensions(model.graph, model.params, model.targets) == {"m": ({"y": 1}, {}), "c": ({}, {"y": 2})}
