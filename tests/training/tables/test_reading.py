import random
from contextlib import suppress

import numpy as np
import pytest

from symderive.errors import DataError
from symderive.training.tables import reading
from symderive.training.tables.reading import Reading, read_table
from symderive.training.tables.selection import empty_rows

CLEAN = "kind,length,mass\noak,1.5,3750\nash,-2.25,950\nelm,0.125,12000\n"
HEADER, *ROWS = CLEAN.splitlines()
DECIMAL_COMMAS = CLEAN.replace(",", ";").replace(".", ",")


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, Reading(**options))

    return read


SAVED_WAYS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", "|"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no final newline": CLEAN.strip(),
    "spaces": CLEAN.replace(",", " , "),
    "quoted": "\n".join(",".join(f'"{cell}"' for cell in line.split(",")) for line in CLEAN.split()),
    "blank lines": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "empty rows below": CLEAN + ",,\n,,\n\n",
    "title": "Trees, 2024\n\n" + CLEAN,
    "padded title": "Trees,,\n,,\n" + CLEAN,
    "comments": "# exported, by a, b, c, d\n# today\n" + CLEAN,
    "details": "Site,12\nYear,2024\n" + CLEAN,
    "title as wide as the table": "Oak, ash, elm\n\n" + CLEAN,
    "group names": "About,Values,\n" + CLEAN,
    "separator hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separator": CLEAN.replace("\n", ",\n"),
    "trailing separator in the header": CLEAN.replace("\n", ",\n", 1),
    "trailing separator in the rows": HEADER + "\n" + ",\n".join(ROWS) + ",\n",
    "empty first column": "".join(f",{line}\n" for line in CLEAN.split()),
    "header case": CLEAN.replace(HEADER, HEADER.upper()),
    "decimal commas": DECIMAL_COMMAS,
    "thousands points": DECIMAL_COMMAS.replace("3750", "3.750").replace("12000", "12.000,0"),
    "thousands spaces": DECIMAL_COMMAS.replace("12000", "12\u00a0000"),
    "thousands commas": CLEAN.replace("3750", '"3,750"').replace("12000", '"12,000"'),
    "minus sign": CLEAN.replace("-", "−"),
}


@pytest.mark.parametrize("way", SAVED_WAYS)
def test_a_table_reads_the_same_however_it_was_saved(read, way):
    table = read(SAVED_WAYS[way])
    kind, length, mass = table.find(["kind", "length", "mass"])
    assert len(table.columns) == 3
    rows = np.flatnonzero(~empty_rows(table))
    assert [kind.text()[row].strip() for row in rows] == ["oak", "ash", "elm"]
    assert length.numbers[rows].tolist() == [1.5, -2.25, 0.125]
    assert mass.numbers[rows].tolist() == [3750, 950, 12000]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        ("\n,,\n", "is empty"),
        (HEADER, "no rows"),
        (CLEAN + "fir,1\n" + ROWS[0], "line 5 has 2 cells"),
        ("Title\n\n" + CLEAN + "\nfir,1,2,3\n" + ROWS[0], "line 8 has 4 cells"),
        (CLEAN.replace("oak", '"o\nak"') + "fir,1\n" + ROWS[0], "line 6 has 2 cells"),
        (CLEAN + '"fir,1,2\n' + ROWS[0], "line 5: a quote is not closed"),
        (CLEAN.replace("oak", "chêne").encode("cp1252"), "encoding="),
        (CLEAN.encode("utf-16-le"), "encoding="),
    ],
)
def test_what_cannot_be_read_is_refused_by_its_cause(read, content, words):
    with pytest.raises(DataError, match=words):
        read(content)


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_named_encoding_is_used(read, encoding):
    table = read(CLEAN.replace("oak", "chêne").encode(encoding), encoding=encoding)
    assert table.columns[0].text()[0] == "chêne"


def test_an_unknown_encoding_or_file_is_named(read, tmp_path):
    with pytest.raises(DataError, match="klingon' is not a known"):
        read(CLEAN, encoding="klingon")
    with pytest.raises(DataError, match=r"cannot read .*absent\.csv"):
        read_table(tmp_path / "absent.csv")


def test_names_of_files_and_columns_are_only_text(read):
    table = read('"a\'); DROP TABLE cells; --",{b}\n1,2\n', name="it's [a]*.csv")
    assert [column.name for column in table.columns] == ["a'); DROP TABLE cells; --", "{b}"]


@pytest.mark.parametrize(
    ("cell", "decimal", "value"), [("1,250", ",", 1.25), ("1,250", ".", 1250), ("1.250", ",", 1250)]
)
def test_an_ambiguous_number_waits_for_the_decimal_mark(read, cell, decimal, value):
    content = f"a;b\n{cell};1\n7;2\n"
    assert read(content).columns[0].strays().tolist() == [True, False]
    assert read(content, decimal=decimal).columns[0].numbers.tolist() == [value, 7]


def test_missing_values_are_not_strays(read):
    cells = ["1", "", "NA", "n/a", "NaN", "null", "?", "inf", "2mm", "2020_01"]
    column = read("a,b\n" + "".join(f"{cell},0\n" for cell in cells)).columns[0]
    assert column.strays().tolist() == [False] * 7 + [True] * 3
    assert np.isnan(column.numbers[1:7]).all()


@pytest.mark.parametrize("content", ["x\n1.5\n2.5\n", "x\n1,5\n2,5\n", "Lengths\n\nx\n1.5\n2.5", ",x\n0,1.5\n1,2.5\n"])
def test_a_table_may_have_one_column(read, content):
    assert read(content).find(["x"])[0].numbers.tolist() == [1.5, 2.5]


def test_rows_know_their_lines(read):
    assert read('Title\n\na,b,c\n1,2,3\n\n4,"five\nlines",6\n7,8,9\n').lines.tolist() == [4, 5, 6, 8]


def test_a_long_table_keeps_every_digit_and_its_late_surprises(read):
    values = np.random.default_rng(0).normal(size=30_000)
    table = read("a,b\n" + "".join(f"{value!r},1\n" for value in values.tolist()) + '0,"x, y"\n')
    assert np.array_equal(table.columns[0].numbers[:-1], values)
    assert table.columns[1].text()[-1] == "x, y"


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["-$1,200.50", "($3.00)", " $ 4.25 "], [-1200.5, -3, 4.25]),
        (["1.250,5 €", "3 €", "1.000 €"], [1250.5, 3, 1000]),
        (["12 km/h", "7.5km/h", "NA"], [12, 7.5, np.nan]),
        (["1'234.5", "1,00,000", "1e3"], [1234.5, 100_000, 1000]),
        (["4th", "5th", "6th"], [np.nan] * 3),
        (["Lot 1", "Lot 2", "Lot 3"], [np.nan] * 3),
    ],
)
def test_numbers_with_units_and_groups(read, cells, values):
    np.testing.assert_equal(read("a\tb\n" + "".join(f"{cell}\tu\n" for cell in cells)).columns[0].numbers, values)


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize(
    "late", ["", "\n", '8|"two\nlines"|1.5|7 kg\n', "oops|u|1.5|7 kg\n", "1|u|NA|\n", "1|u|2 000.5|1 kg\n"]
)
def test_a_file_reads_the_same_in_blocks_as_whole(read, monkeypatch, separator, late):
    rows = [f"{i}|{'uvw'[i % 3]}|{i / 8}|{i} kg\n" for i in range(300)]
    content = "".join(["n|g|x|mass\n", *rows[:200], late, *rows[200:], "\nSource: here\n"]).replace("|", separator)
    content = content.replace(".", ",") if separator == ";" else content
    whole = read(content)
    monkeypatch.setattr(reading, "_SAMPLE", 300)
    monkeypatch.setattr(reading, "_BLOCK", 500)
    blocks = read(content)
    assert (blocks.lines.tolist(), blocks.notes) == (whole.lines.tolist(), whole.notes)
    assert blocks.columns[2].numbers[-1] == 299 / 8
    for one, other in zip(blocks.columns, whole.columns, strict=True):
        np.testing.assert_equal(one.numbers, other.numbers)
        assert one.text().cells() == other.text().cells()


def test_any_damage_to_a_text_is_read_or_refused(read):
    rng, pieces = random.Random(0), ['"', ",", ";", "\t", "\n", " ", "#", "", "1", "x", ".", "$", "(", "\r", "\0"]
    for _ in range(600):
        letters = list(rng.choice(list(SAVED_WAYS.values())))
        for _ in range(rng.randint(1, 5)):
            at = rng.randrange(len(letters) + 1)
            letters[at : at + rng.choice([0, 1, 1, 30])] = rng.choice(pieces)
        with suppress(DataError):
            table = read("".join(letters), header=rng.choice([None, None, True, False]))
            assert all(len(column.numbers) == len(table.lines) for column in table.columns)


@pytest.mark.parametrize(
    ("content", "name", "values"),
    [
        ("site,x,y\nA,n.d.,n.d.\nB,1,2\nC,2,4\nD,3,7\n", "x", [np.nan, 1, 2, 3]),
        ("name,x\nAnn Lee,1\nBo Wu,2\nCy Ho,\n", "x", [1, 2, np.nan]),
        ("# of rooms,price\n1,2\n2,5\n", "# of rooms", [1, 2]),
        ("# x,y\n1,2\n2,5\n", "x", [1, 2]),
        (",0,1\n0,1.5,2\n1,4,5\n", "0", [1.5, 4]),
        ("land,1990,2000\nA,1,2\nB,3,4\n", "2000", [2, 4]),
        ("x\n1 250\n2 500\n", "x", [1250, 2500]),
        ("Run of 3 May\n\nt  v\ns  m/s\n1  2\n2  4\n3  7\nSource: lab\n", "v", [2, 4, 7]),
    ],
)
def test_data_is_told_from_what_surrounds_it(read, content, name, values):
    np.testing.assert_equal(read(content).find([name])[0].numbers, values)


def test_names_with_spaces_do_not_shift_aligned_columns(read):
    with pytest.raises(DataError, match="line 2 has 3 cells, but the header has 2"):
        read("city pop\nNew York 8\nLos Angeles 4\nSan Diego 1\n")
