import numpy as np
import pytest

from symderive.errors import SymderiveError
from symderive.training.splits import Shares, split


@pytest.mark.parametrize("seed", range(20))
def test_parts_cover_the_rows_once_and_share_each_class(seed):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 200, rng.integers(2, 7))
    classes = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    parts = split(len(classes), Shares(), seed, classes)
    assert sorted(np.concatenate(list(parts.values()))) == list(range(len(classes)))
    assert set(classes[parts["train"]]) == set(classes)
    for rows, share in zip(parts.values(), (0.7, 0.15, 0.15), strict=True):
        assert abs(len(rows) - share * len(classes)) <= 1
        assert abs(np.bincount(classes[rows], minlength=len(counts)) - share * counts).max() < 2


def test_the_seed_alone_decides_the_split():
    first, again, other = (split(100, Shares(), seed)["test"].tolist() for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize(
    ("text", "sizes"),
    [("60/20/20", [6, 2, 2]), ("0.8/0.2/0", [8, 2, 0]), ("80/20", [8, 0, 2]), ("None", [10, 0, 0])],
)
def test_shares_are_read_as_people_write_them(text, sizes):
    assert [len(rows) for rows in split(10, Shares.parse(text), 0).values()] == sizes


@pytest.mark.parametrize("text", ["", "70", "70/20/20", "0/50/50", "120/-10/-10", "a/b/c", "nan/1/1", "25/25/25/25"])
def test_other_shares_are_refused(text):
    with pytest.raises(SymderiveError, match="split"):
        Shares.parse(text)
