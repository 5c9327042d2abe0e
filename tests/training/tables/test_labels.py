import numpy as np
import pytest

from symderive.training.tables.labels import match_labels, merge_spellings
from symderive.training.tables.table import Table, Text


def merged(counts):
    cells = [spelling for spelling, count in counts.items() for _ in range(count)]
    table = Table.of({"label": cells})
    text, notes = merge_spellings(table, table.columns[0], np.arange(len(cells)))
    return dict(zip(text.spellings, np.bincount(text.codes).tolist(), strict=True)), " ".join(notes)


def test_a_rare_variant_is_merged_with_a_note():
    labels, notes = merged({"Red Oak": 20, "red oak": 2, "Red  Oak ": 1, "Ash": 9})
    assert labels == {"Ash": 9, "Red Oak": 23}
    assert "'red oak' in row 20 as 'Red Oak'" in notes


@pytest.mark.parametrize(
    "counts",
    [{"AA": 25, "Aa": 50, "aa": 25}, {"AA": 81, "Aa": 18, "aa": 1}, {"AA": 73, "Aa": 18, "aa": 3, "B": 9}],
)
def test_classes_that_case_tells_apart_stay_apart(counts):
    assert merged(counts)[0] == counts


def test_spaces_on_every_label_need_no_note():
    assert merged({" a": 3, " b": 3}) == ({"a": 3, "b": 3}, "")


def test_spellings_that_look_the_same_are_one_label():
    assert merged({"café": 5, "cafe\u0301": 4, "café\u200b": 1, "tea": 1})[0] == {"café": 10, "tea": 1}


def test_new_cells_match_known_labels_where_only_one_can_be_meant():
    cells = Text.of(["oak ", "OAK", "Aa", "aA", "2.0", "elm", "NA"])
    assert match_labels(cells, ["AA", "Aa", "Oak", "2", "Na"]).tolist() == [2, 2, 1, -1, 3, -1, -1]
