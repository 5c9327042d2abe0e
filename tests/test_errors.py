import pytest

from symderive.errors import Option


@pytest.mark.parametrize(
    ("option", "keyword", "flag"),
    [
        (Option("batch_size"), "batch_size=", "--batch-size"),
        (Option("optimizer", "auto"), "optimizer='auto'", "--optimizer auto"),
        (Option("l2", [0, 0.1]), "l2=[0, 0.1]", "--l2 0,0.1"),
        (Option("settings", {"H": 8}, flag="--set"), "settings={'H': 8}", "--set H=8"),
        (Option("header", False, flag="--no-header"), "header=False", "--no-header"),
    ],
)
def test_an_option_is_spelled_as_its_reader_would_give_it(option, keyword, flag):
    with Option.as_flags():
        assert f"{option}" == flag
    assert f"{option}" == keyword
