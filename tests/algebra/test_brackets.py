"""Brackets and ranges are decided from symbols. Counting at small sizes says whether they are decided rightly."""

import itertools
import random

import pytest

import symderive
from symderive.algebra.brackets import AtLeast, Bracket, Delta, Inside
from symderive.algebra.sizes import is_never_negative, resolved
from symderive.algebra.subscripts import Affine, Index
from symderive.errors import DataError

I, J = Index("T", 0), Index("S", 1)
RELATIONS = [
    (lambda form: Delta(form, 0), lambda value, sizes: value == 0),
    (lambda form: AtLeast(form, 0), lambda value, sizes: value >= 0),
    (lambda form: Inside(form.subscript, "T"), lambda value, sizes: 0 <= value < sizes["T"]),
]


def random_forms(parts, count=300):
    rng = random.Random(0)
    for _ in range(count):
        terms = (Affine.of(part) * rng.choice([0, 0, 1, 1, -1, 2, -2]) for part in parts)
        yield sum(terms, Affine.of(rng.randint(-2, 2)))


def places(indices, sizes):
    for values in itertools.product(*(range(sizes[index.size]) for index in indices)):
        yield dict(zip(indices, values, strict=True))


@pytest.mark.parametrize(("build", "holds"), RELATIONS, ids=["equal", "at least", "inside"])
def test_a_bracket_is_its_relation_at_every_size(build, holds):
    decided = 0
    for form in random_forms([I, J, "T", "S"]):
        bracket = build(form)
        decided += not isinstance(bracket, Bracket)
        for sizes in ({"T": t, "S": s} for t in (1, 2, 4) for s in (1, 3)):
            for at in places([I, J], sizes):
                found = bracket.holds(at, sizes) if isinstance(bracket, Bracket) else bool(bracket)
                assert found == holds(form.replaced(at).replaced(sizes).constant, sizes), (form, sizes, at)
    assert decided > 10


POOLING = symderive.parse(
    "x: Param[T]\nk: Param[S]\nU: Size = T - S + 1\nQ: Size = U // 2\nloss = sum(x)"
).program.sizes


def test_what_is_found_never_negative_is_so_at_every_allowed_size():
    indices = [Index("U", 0), J, Index("Q", 2)]
    found = [form for form in random_forms([*indices, "T", "U"]) if is_never_negative(form, POOLING)]
    assert len(found) > 20
    for t, s in itertools.combinations(range(7, 0, -1), 2):
        sizes = resolved(POOLING, {"T": t, "S": s})
        for form, at in itertools.product(found, places(indices, sizes)):
            assert form.replaced(at).replaced(sizes).constant >= 0


def test_a_window_is_known_to_stay_inside_its_array():
    assert is_never_negative(Affine.of("T") - 1 - Index("U", 0) - J, POOLING)
    assert is_never_negative(Affine.of("U") - 2 - Affine.of(Index("Q", 0)) * 2, POOLING)
    assert not is_never_negative(Affine.of("T") - 2 - Index("U", 0) - J, POOLING)


@pytest.mark.parametrize(
    ("given", "words"),
    [({"T": 2, "S": 3}, "size U = .* is 0 where S is 3 and T is 2"), ({"T": 5, "S": 2, "U": 3}, "an array has 3")],
)
def test_a_size_that_cannot_be_is_named(given, words):
    with pytest.raises(DataError, match=words):
        resolved(POOLING, given)
