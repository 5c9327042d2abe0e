"""Random models over the whole language, against their own text in mpmath."""

import numpy as np
import pytest

import symderive
from tests.literal import LABELS, Literal
from tests.random_models import random_program

ROWS = 2
# What each kind of point makes of a real parameter, and of a real input or target.
POINTS = {
    "ordinary": (lambda u: u, lambda u: u),
    "zero parameters": (lambda u: 0 * u, lambda u: u),
    "zero data": (lambda u: u, lambda u: 0 * u),
    "offset": (lambda u: u, lambda u: 1e4 + u),
    "extreme": (lambda u: 100 * u, lambda u: u),
}
EPSILON = 2.0**-53
# How much further from the truth than the formula as written, with one random choice of roundings, code may be.
LEEWAY = 1e3


def draw(literal, source, kind, rng):
    """(sizes, values). Data has a leading example axis, and labels are one-hot."""
    sizes = dict(zip("DKT", map(int, rng.permutation([2, 3, 4])), strict=True))
    values = {}
    for name, shape in literal.shapes(sizes).items():
        role = literal.kinds[name]
        u = 0.7 * rng.normal(size=shape if role == "Param" else (ROWS, *shape))
        if role in LABELS:
            u = np.eye(shape[-1])[u.argmax(-1)]
        elif role == "Probs":
            u = np.exp(u) * (u > u.min(-1, keepdims=True))
            u /= u.sum(-1, keepdims=True)
        elif role in ("Binary", "Count"):
            u = np.array([0, 1 + 2 * (role == "Count")])
        elif f"assert {name} > 0" in source:
            u = np.exp(u)
        elif f"positive_definite({name})" in source:
            u = u @ u.T + np.eye(len(u))
        elif f"increasing({name})" in source:
            u = np.sort(u)
        else:
            u = POINTS[kind][role != "Param"](u + u.T if f"symmetric({name})" in source else u)
        values[name] = np.array(u, float)
    return sizes, values


def compare(source, kind, seed):
    """Whether there was a true value to compare with."""
    literal, rng = Literal(source), np.random.default_rng(seed)
    sizes, values = draw(literal, source, kind, rng)
    sources = literal.having("Param", *["Input"] * literal.is_layer)
    directions = [{name: rng.normal(size=values[name].shape) for name in sources} for _ in range(2)]
    for direction in directions:
        direction |= {name: way + way.T for name, way in direction.items() if name in ("S", "M")}

    def exact(digits, noise=0):
        def row(arrays, n):
            return {name: array if literal.kinds[name] == "Param" else array[n] for name, array in arrays.items()}

        rows = [
            literal.exact(sizes | row(values, n), [row(d, n) for d in directions], digits, noise) for n in range(ROWS)
        ]
        out, left, right = map(np.array, zip(*rows, strict=True))
        return out, *(np.einsum("nd...,n...->dn...", side, seed_of).reshape(2, -1).sum(1) for side in (left, right))

    kernel = symderive.compile(symderive.parse(source))
    given = {name: v.argmax(-1) if literal.kinds[name] in LABELS else v for name, v in values.items()}
    with np.errstate(all="ignore"):
        out = kernel.forward(**given)
        seed_of = rng.normal(size=out.shape) if literal.is_layer else np.full(ROWS, 1 / ROWS)
        gradients = kernel.backward(d_out=seed_of, **given) if literal.is_layer else kernel.loss_and_grad(**given)[1]
        slopes = np.array([sum(np.sum(gradients[name] * way) for name, way in d.items()) for d in directions])

    def agrees(true, slack=(0, 0)):
        true_out, left, right = true
        smooth = np.allclose(left, right, rtol=1e-12, atol=1e-12)  # at a kink, any finite slope is let pass
        return _close(out, true_out, slack[0]) and (
            _close(slopes, right, slack[1]) if smooth else np.isfinite(slopes).all()
        )

    if agrees(true := exact(30)):
        return True
    # Out here, 1 − σ(u) takes many digits, and the formula itself may be ill-conditioned.
    true, finer, rounded = exact(400), exact(800), exact(400, EPSILON)
    if not all(
        np.allclose(a, b, rtol=1e-13, atol=0) and np.max(abs(a)) < 1e30 for a, b in zip(true, finer, strict=True)
    ):
        return False
    slack = [LEEWAY * np.max(np.nan_to_num(abs(rounded[n] - true[n]), nan=0, posinf=0)) for n in (0, 2)]
    assert agrees(true, slack), f"{source}\n{kind}: {out} for {true[0]}, and {slopes} for {true[2]}, to within {slack}"
    return True


def _close(found, true, slack):
    return np.isfinite(true).all() and (abs(found - true) <= 1e-10 * max(1, np.max(abs(true))) + slack).all()


@pytest.mark.parametrize("seed", [*range(7), 336])
def test_the_kernel_is_right(seed):
    compared = {kind: compare(random_program(seed), kind, seed) for kind in POINTS}
    assert compared["ordinary"]
    assert sum(compared.values()) >= 3


def check_page(source):
    """Every step is checked, or `derive` raises; and what it prints can be read back as right claims."""
    model = symderive.parse(source)
    derivation = symderive.derive(model)
    assert {step.check for section in derivation.sections for step in section.steps} <= {
        "proved",
        "numeric",
        "definition",
    }
    claims = [f"{name} = {formula}" for name, formula in derivation.gradients.items()]
    assert {f"d_{source.name}" for source in model.sources} <= {name.partition("[")[0] for name in derivation.gradients}
    verdicts = [claim.verdict for claim in symderive.verify(model, claims=claims).claims]
    assert dict(zip(claims, verdicts, strict=True)) == dict.fromkeys(claims, "right"), source


@pytest.mark.parametrize("seed", [15, 21, 31, 34])  # short ones: a claim about a long program takes seconds
def test_the_page_is_right(seed):
    check_page(random_program(seed))
