import pytest

import symderive
from symderive.calculus.dimensions import powers_of_data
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
    assert list(powers_of_data(model.graph, model.params, (*model.inputs, *model.targets)).values()) == expected
