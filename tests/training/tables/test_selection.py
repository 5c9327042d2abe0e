import numpy as np
import pytest

from symderive.errors import DataError
from symderive.training.tables.selection import Request, select
from symderive.training.tables.table import Table

ROWS = 24
COUNTER = list(range(ROWS))


def chosen(request=None, **columns):
    table = Table.of({"x": [i % 5 for i in COUNTER], **columns, "y": [i % 3 for i in COUNTER]})
    return select(table, request or Request(("y",)), labels=False)


def names(columns):
    return [column.name for column in columns]


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("", COUNTER),
        ("Unnamed: 0", COUNTER),
        ("id", COUNTER),
        ("PassengerId", COUNTER),
        ("customer_ID", [1000 + 7 * i for i in COUNTER]),
        ("remark", [f"seen by {chr(97 + i)}" for i in COUNTER]),
        ("name", [f"Sam {chr(97 + max(i, 1))}" for i in COUNTER]),
        ("remark", [""] * ROWS),
        ("remark", ["late", "late", *[""] * (ROWS - 2)]),
        ("day", [f"2026-03-{1 + i // 2:02}" for i in COUNTER]),
        ("day", [f"{1 + i // 2:02}.03.2026" for i in COUNTER]),
    ],
)
def test_what_only_names_a_row_is_left_out_with_a_note(name, values):
    selection = chosen(**{name: values})
    assert names(selection.numbers + selection.categories) == ["x"]
    assert name in selection.notes[0]
    assert len(selection.rows) == ROWS


@pytest.mark.parametrize("name", ["year", "step", "humid", "price_index", "valid"])
def test_a_counter_under_another_name_is_a_feature(name):
    assert names(chosen(**{name: COUNTER}).numbers) == ["x", name]


def test_a_datetime_is_seconds_since_1970():
    selection = chosen(when=np.arange(ROWS).astype("datetime64[D]"))
    assert selection.numbers[1].numbers.tolist() == [86_400 * i for i in COUNTER]


def test_an_id_that_repeats_or_is_asked_for_is_a_feature():
    assert names(chosen(store_id=[i % 4 for i in COUNTER]).numbers) == ["x", "store_id"]
    assert names(chosen(Request(("y",), features=("ID", "x")), id=COUNTER).numbers) == ["id", "x"]


def test_text_and_named_codes_are_categories():
    request = Request(("y",), categories=("zone",))
    selection = chosen(request, term=["36 months", "60 months"] * 12, zone=["1", "2", "3+"] * 8)
    assert names(selection.categories) == ["term", "zone"]


@pytest.mark.parametrize(
    ("cells", "shown"),
    [
        ([*map(str, COUNTER[:-1]), "23mm"], "'23mm' in row 23"),
        ([f"{i}.5 kg" for i in COUNTER], "'0.5 kg' in row 0"),
        ([f"${i},000" for i in COUNTER], r"'\$0,000' in row 0"),
        (["1,250", "2,500"] * 12, "--decimal"),
    ],
)
def test_numbers_that_cannot_be_read_never_become_categories(cells, shown):
    with pytest.raises(DataError, match=f"'size' .*{shown}"):
        chosen(size=cells)
    assert names(chosen(Request(("y",), drop=("size",)), size=cells).numbers) == ["x"]


def test_only_rows_that_miss_a_used_value_are_dropped():
    gaps = {"a": ["NA", *COUNTER[1:]], "b": ["u", "", *["u", "None"] * 11], "c": [*COUNTER[:-1], ""]}
    selection = chosen(Request(("y",), drop=("c",)), **gaps)
    assert (selection.rows.tolist(), selection.dropped) == (COUNTER[2:], 2)


def test_a_row_of_totals_is_left_out_but_a_label_named_total_is_not():
    def rows(last):
        table = Table.of({"kind": ["a", "b", "a", "Total"], "y": [1, 2, 4, last]})
        return select(table, Request(("y",)), labels=False).rows.tolist()

    assert rows(7) == [0, 1, 2]
    assert rows(8) == [0, 1, 2, 3]


def test_the_target_is_never_a_feature():
    with pytest.raises(DataError, match="'y' is named twice"):
        chosen(Request(("y",), features=("x", "y")))


def test_an_unknown_column_gets_the_list_and_a_guess():
    with pytest.raises(DataError, match=r"'x', 'length', 'y'\. Did you mean 'length'"):
        chosen(Request(("lenght",)), length=COUNTER)
