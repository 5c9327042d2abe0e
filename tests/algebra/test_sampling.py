from itertools import islice

import numpy as np
import pytest

import symderive
from symderive.algebra.extremes import SCORES, far_out, with_score
from symderive.algebra.leaves import Entry
from symderive.algebra.sampling import Sampler, edges

MODEL = symderive.parse("""
x: Input[T]
q: Probs[K]
y: OneHot[K]
s: Sign
S: Param[K, K]
c: Param[K]
rate: Param
b: Param
U: Size = (T - 9) // 2
assert positive_definite(S) and increasing(c) and 0 < rate < 0.01 and c >= 1
z = sum(x[2*t] for t in U) + b
loss = z * s * rate + q @ S @ y + sum(c)
""")


def values(point):
    return {name: np.array(point.floats(Entry(q), q.shape)) for name, q in MODEL.quantities.items()}


@pytest.mark.parametrize("rounded", [False, True])
def test_every_point_lies_in_every_domain(rounded):
    starts, given = [*islice(Sampler(MODEL.program).ordinary(rounded=rounded), 20)], MODEL.program.inputs
    special = [sample.point for kind in (edges, far_out) for sample in kind(starts[0], given)]
    assert len(starts) == 20 and len(special) > 30
    for point in (*starts, *special):
        at = values(point)
        assert point.size("U") == (point.size("T") - 9) // 2 >= 2
        assert at["q"].min() >= 0 and at["q"].sum() == 1
        assert sorted(at["y"])[-2:] == [0, 1] and abs(at["s"]) == 1
        assert np.array_equal(at["S"], at["S"].T) and np.linalg.eigvalsh(at["S"]).min() > 0
        assert np.diff(at["c"]).min() > 0 and at["c"].min() >= 1 and 0 < at["rate"] < 0.01


def test_the_edges_have_zeros_in_a_distribution_and_in_the_inputs():
    found = [values(sample.point) for sample in edges(next(Sampler(MODEL.program).ordinary()), MODEL.program.inputs)]
    assert any(0 in at["q"] for at in found) and any(not at["x"].any() for at in found)


def test_a_defined_quantity_is_steered_to_each_extreme():
    samples = with_score(next(Sampler(MODEL.program).ordinary()), MODEL.quantities["z"])
    assert [values(sample.point)["z"] for sample in samples] == pytest.approx(SCORES, abs=1e-5)


def test_the_first_two_points_show_both_labels_and_a_seed_repeats():
    first, again, other = ([*map(values, islice(Sampler(MODEL.program, seed).ordinary(), 2))] for seed in (3, 3, 4))
    assert {float(at["s"]) for at in first} == {-1, 1}
    assert first[0]["loss"] == again[0]["loss"] != other[0]["loss"]
