"""Curves in the shapes of NIST's nonlinear suite, on made-up data: the formula, true parameters, x and noise."""

import numpy as np

GAUSS = "b1*exp(-b2*x) + b3*exp(-(x - b4)**2/b5**2) + b6*exp(-(x - b7)**2/b8**2)"
SEASONS = (
    "b1 + b2*cos(2*pi*x/12) + b3*sin(2*pi*x/12) + b5*cos(2*pi*x/b4) + b6*sin(2*pi*x/b4)"
    " + b8*cos(2*pi*x/b7) + b9*sin(2*pi*x/b7)"
)
CURVES = {
    "saturation": ("b1*(1 - exp(-b2*x))", [210, 0.55], np.array([1.0, 2, 3, 5, 7, 10]), 10),
    "quadratic ratio": (
        "b1*(x**2 + x*b2)/(x**2 + x*b3 + b4)",
        [0.19, 0.19, 0.12, 0.14],
        4 / np.r_[1, 2, 4:17:2, 32, 64],
        0.004,
    ),
    "two decays": (
        "b1 + b2*exp(-x*b4) + b3*exp(-x*b5)",
        [0.37, 1.9, -1.5, 0.013, 0.022],
        np.arange(0.0, 330, 10),
        0.001,
    ),
    "growth": ("b1/(1 + exp(b2 - b3*x))**(1/b4)", [700, 5.3, 0.76, 1.3], np.arange(1.0, 16), 20),
    "blended peaks": (GAUSS, [99, 0.011, 100, 112, 23, 74, 148, 20], np.arange(1.0, 251), 2.5),
    "seasons": (SEASONS, [10.5, 3, 0.5, 44, -1.6, 0.5, 27, 0.2, 1.5], np.arange(1.0, 169), 2.2),
    "dose response": ("b1 + b2*x**b3/(b4**b3 + x**b3)", [5, 90, 1.8, 3e-7], np.r_[0, np.geomspace(1e-9, 1e-5, 15)], 2),
    "late peak": ("b1*exp(-(x - b2)**2/b3**2)", [3e5, 1.7e9, 4e3], 1.7e9 + np.linspace(-3e4, 9e4, 80), 1e4),
}


def model_of(formula, count):
    params = "".join(f"b{i + 1}: Param\n" for i in range(count))
    return f"x: Input\ny: Real\n{params}yhat = {formula}\nloss = (yhat - y)**2\n"


def values_of(formula, params, x):
    return eval(formula, vars(np) | {"x": x} | {f"b{i + 1}": value for i, value in enumerate(params)})


def table_of(name, seed=0):
    formula, truth, x, noise = CURVES[name]
    return x, values_of(formula, truth, x) + noise * np.random.default_rng(seed).normal(size=len(x))
