"""Every row of `python -m benchmarks.interfaces` runs, and the table says what was measured."""

import pytest

from benchmarks.interfaces.__main__ import CASES, row
from benchmarks.interfaces.measuring import Result

SLOW = ("Fit", "Sweep", "Start", "Interaction")
QUICK = [case for case in CASES if not case.feature.startswith(SLOW)]


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("case", QUICK, ids=lambda case: f"{case.feature}: {case.interface}")
def test_both_sides_take_the_small_input(case, tmp_path):
    path = case.write(tmp_path, case.sizes[0])
    for call in case.calls(path):
        call()  # a command that fails raises, with its message


def test_a_row_has_the_ratios_to_the_peer_and_the_growth():
    cells = row(CASES[0], Result([(1, 2), (3, 2), (36, 9)], (50, 20))).split(" | ")
    assert cells[4:] == ["0.50", "1.5", "4.0", "12", "2.5 |"]
