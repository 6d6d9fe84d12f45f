import datetime

import pandas as pd
import pytest

from bayesavg import InputError
from bayesavg.io.dates import read_dates

DAY, NOON, QUARTER = "2004-01-31", "2004-01-31 12:00", "1960-04-01"
SPELLINGS = {
    DAY: [
        *(20040131, 20040131.0, 2004013100, "2004-01-31", "2004/1/31", "31.01.2004", "1/31/2004"),
        *("1/31/04", "31 January 2004", "Sat, 31 Jan 2004", "Jan 31st, 2004", "31-Jan-04"),
        *(
            "31JAN2004",
            31012004,
            2004013024,
            "2004-01-30 24:00",
            datetime.date(2004, 1, 31),
            "1/31/2004 12:00 AM",
        ),
    ],
    NOON: [
        *(2004013112, 200401311200, "20040131T1200Z", "2004-01-31T13:00:00+01:00"),
        *("31/01/2004 12:00", "2004-01-31 12Z", pd.Timestamp("2004-01-31 07:00", tz="-05:00")),
    ],
    QUARTER: [
        *("1960Q2", "1960-q2", "Q2 1960", "2Q60", "1960:2", "1960M04", "1960-04", 196004),
        *("Apr 1960", "Apr-60", "04/1960", pd.Period("1960Q2")),
    ],
}


@pytest.mark.parametrize("meant", SPELLINGS)
def test_spellings(meant):
    for written in SPELLINGS[meant]:
        assert list(read_dates([written, written])) == [pd.Timestamp(meant)] * 2, written


def test_ambiguous_day_and_month():
    written = ["01/02/2024", "01/03/2024"]
    with pytest.raises(InputError, match=r"2024-02-01 or 2024-01-02.*'dmy'"):
        read_dates(written)
    assert read_dates(written, date_order="mdy").day.tolist() == [2, 3]
    assert read_dates([*written, "13/03/2024"]).month.tolist() == [2, 3, 3]


def test_six_digits():
    days = pd.date_range("1999-01-25", periods=10)
    assert read_dates(days.strftime("%y%m%d").astype(int)).tolist() == days.tolist()
    with pytest.raises(InputError, match="could be"):
        read_dates([240130, 240201])
    assert read_dates([40131], date_order="ymd")[0] == pd.Timestamp(DAY)
    assert read_dates([200101, 200102]).month.tolist() == [1, 2]


def test_two_digit_years_keep_their_order():
    years = list(range(1947, 2025))
    assert read_dates([f"Jan-{year % 100:02}" for year in years]).year.tolist() == years


@pytest.mark.parametrize(
    "numbers", [[3, 1, 2], [1990, 1991], [1960.0, 1960.25], [40101, 40102], [100100, 100101]]
)
def test_other_numbers_stay_numbers(numbers):
    assert read_dates(numbers).tolist() == numbers


@pytest.mark.parametrize(
    "written",
    [[20040130, 20040231], ["2004-13-01"], ["13/01/2004", "01/13/2004"], ["soon"], [1.0, None]],
)
def test_bad_dates(written):
    with pytest.raises(InputError):
        read_dates(written)
