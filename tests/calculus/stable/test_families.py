import pytest

from tests.calculus.stable.families import FAMILIES, cases, outcomes


@pytest.mark.parametrize("name", FAMILIES)
def test_the_loss_and_its_slopes_are_right_wherever_they_fit_a_float(name):
    found = list(outcomes(name))
    assert [shown for is_right, shown in found if not is_right] == []
    assert len(found) >= len(cases(name)[1])
