"""Dates as people write them."""

import re
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.core.checks import one_of
from bayesavg.core.errors import InputError

DATE_ORDERS = ("dmy", "mdy", "ymd")
_IN_WORDS = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")

_GAP = r"[-./_ ]"
_CLOCK = r"(?:(?:T|[ _,]+)(?P<clock>\d.*))?"
_MONTH = rf"(?P<m>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"(?P<d>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_CENTURY = r"(?:1[7-9]|2[0-2])\d\d"
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* ", re.I)
_CERTAIN = [
    re.compile(pattern, re.I)
    for pattern in (
        rf"(?P<y>\d{{4}}){_GAP}(?P<m>\d\d?)(?:{_GAP}(?P<d>\d\d?){_CLOCK})?",
        rf"(?P<y>{_CENTURY})(?P<m>\d\d)(?:(?P<d>\d\d)[T_ ]?(?P<clock>\d\d.*)?)?",
        rf"{_YEAR}[-./_: ]*[QK](?P<q>[1-4])",
        rf"[QK](?P<q>[1-4])[-./_' ]*{_YEAR}",
        rf"(?P<q>[1-4])Q[-./_' ]*{_YEAR}",
        r"(?P<y>\d{4})[-_ ]?M(?P<m>\d\d?)",
        rf"(?P<m>\d\d?){_GAP}(?P<y>\d{{4}})",
        rf"(?P<y>\d{{4}}){_GAP}?{_MONTH}(?:{_GAP}?{_DAY}{_CLOCK})?",
        rf"{_DAY}\.?{_GAP}?{_MONTH},?{_GAP}?{_YEAR}{_CLOCK}",
        rf"{_MONTH}{_GAP}?{_DAY},?{_GAP}{_YEAR}{_CLOCK}",
        rf"{_MONTH},?{_GAP}?{_YEAR}",
    )
]
_TRIPLE = re.compile(rf"(\d\d?){_GAP} ?(\d\d?){_GAP} ?(\d{{4}}|\d\d){_CLOCK}")
_YEAR_LAST = re.compile(r"(\d\d?)(\d\d)((?:19|20)\d\d)")
_PERIOD = re.compile(r"(\d{4}):(\d\d?)")
_TIME = re.compile(
    r"(\d\d?)(?:[:h]?(\d\d)(?::?(\d\d(?:\.\d+)?))?)?h? ?([ap]m)? ?"
    r"(?:Z|UTC|GMT)?([-+]\d\d(?::?\d\d)?)?",
    re.I,
)

Fields = dict[str, str]


def read_dates(values: Any, name: str = "date", date_order: str | None = None) -> "pd.Index[Any]":
    """One time for each value, in the order given: a DatetimeIndex, or an Index of numbers.

    Numbers that do not spell dates, such as 1, 2, 3 or years, stay numbers. A month or a quarter
    becomes its first day, and a time with a zone becomes UTC. `date_order` settles 01/02/2024.
    """
    if date_order is not None:
        one_of("date_order", date_order, DATE_ORDERS)
    codes, distinct = pd.factorize(pd.Index(values))
    if (codes < 0).any():
        raise InputError(
            f"{name!r} is missing in row {np.argmax(codes < 0) + 1:,}. Give every row a date."
        )
    times = _read_distinct(pd.Index(distinct.to_numpy()), name, date_order)
    return times.take(codes).rename(name)


def show_date(time: Any) -> str:
    """A date or a number from `read_dates`, as short text."""
    if not isinstance(time, pd.Timestamp):
        return f"{time:.12g}"
    return str(time.isoformat(" ")).removesuffix(" 00:00:00").removesuffix(":00")


def _read_distinct(values: "pd.Index[Any]", name: str, order: str | None) -> "pd.Index[Any]":
    if isinstance(values, pd.PeriodIndex):
        return values.to_timestamp()
    if isinstance(values, pd.DatetimeIndex):
        return values if values.tz is None else values.tz_convert(None)
    texts = _with_gaps([_as_text(value) for value in values], order)
    numbers: pd.Index[Any] = pd.Index(pd.to_numeric(texts, errors="coerce"))
    if np.isfinite(numbers).all() and not _spell_dates(texts):
        return numbers
    readings = {each: _reading(texts, each) for each in _orders(texts, order)}
    valid = {each: dates for each, dates in readings.items() if not dates.hasnans}
    if not valid:
        closest = min(readings.values(), key=lambda dates: np.sum(dates.isna()))
        raise InputError(
            f"{name!r} holds {texts[closest.isna().argmax()]!r}, which is not a date"
            f"{f' in the order {order}' if order else ''}. Write dates in one form, such as "
            "2004-01-31, 2004-01-31 12:00, 2004013112 or 2004Q1."
        )
    (first, dates), *others = valid.items()
    for second, rival in others:
        if (differ := np.asarray(dates != rival)).any():
            at = int(differ.argmax())
            raise InputError(
                f"{name!r} holds {texts[at]!r}, which could be {show_date(dates[at])} or "
                f"{show_date(rival[at])}. Set the date order option to {first!r} for "
                f"{_IN_WORDS[first]}, or {second!r} for {_IN_WORDS[second]}."
            )
    return dates


def _as_text(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return _WEEKDAY.sub("", " ".join(str(value).split()))


def _with_gaps(texts: list[str], order: str | None) -> list[str]:
    """240131 as 24-01-31, if all are such dates and are not months such as 202401."""
    if not all(text.isdigit() and len(text) in (5, 6) for text in texts):
        return texts
    if not order and 6 not in map(len, texts):  # Spreadsheets count days in five digits.
        return texts
    months = np.mean(_reading(texts, "ymd").notna())
    spaced = [f"{text[:-4]:0>2}-{text[-4:-2]}-{text[-2:]}" for text in texts]
    readings = [_reading(spaced, each) for each in _orders(spaced, order)]
    # Counts such as 100100, 100101 would read as one day in each of many years.
    most_years = len(texts) if order else (len(texts) + 1) // 2
    valid = any(not each.hasnans and each.year.nunique() <= most_years for each in readings)
    return spaced if valid and months < (1 if order else 0.9) else texts


def _spell_dates(numbers: list[str]) -> bool:
    """Whether most are dates without separators. Any others are then mistakes."""
    if not all(text.isdigit() and len(text) >= 6 for text in numbers):
        return False
    return any(np.mean(_reading(numbers, order).notna()) >= 0.5 for order in ("dmy", "mdy"))


def _orders(texts: list[str], given: str | None) -> tuple[str, ...]:
    is_open = any(_TRIPLE.fullmatch(text) or _YEAR_LAST.fullmatch(text) for text in texts)
    return (given,) if given else DATE_ORDERS if is_open else DATE_ORDERS[:1]


def _reading(texts: list[str], order: str) -> pd.DatetimeIndex:
    """The dates, if those that leave it open are in this order. NaT marks an invalid one."""
    if all(periods := [_PERIOD.fullmatch(text) for text in texts]):
        pairs = [period.groups() for period in periods if period]
        quarterly = all(1 <= int(part) <= 4 for _, part in pairs)
        found = [{"y": year, "q" if quarterly else "m": part} for year, part in pairs]
    elif all(packed := [_YEAR_LAST.fullmatch(text) for text in texts]) and order != "ymd":
        found = [dict(zip(order, match.groups(), strict=True)) for match in packed if match]
    else:
        found = [_fields(text, order) for text in texts]
    years = _full_years({int(each["y"]) for each in found if len(each.get("y", "")) == 2})
    spelled = [_iso(each, years) for each in found]
    late = np.array(["T24:00:00" in each for each in spelled], "timedelta64[D]")  # A day's end.
    spelled = [each.replace("T24:00:00", "T00:00:00") for each in spelled]
    times = pd.to_datetime(spelled, format="ISO8601", errors="coerce", utc=True)
    return times.tz_convert(None) + late


def _fields(text: str, order: str) -> Fields:
    if match := _TRIPLE.fullmatch(text):
        return dict(zip([*order, "clock"], match.groups(""), strict=True))
    match = next(filter(None, (pattern.fullmatch(text) for pattern in _CERTAIN)), None)
    return match.groupdict("") if match else {}


def _full_years(short: set[int]) -> dict[int, int]:
    """Two-digit years as the shortest run of full ones that ends between 1950 and 2049."""
    if not short:
        return {}
    last = min(short, key=lambda end: max((end - year) % 100 for year in short))
    end = last + (2000 if last < 50 else 1900)
    return {year: end - (last - year) % 100 for year in short}


def _iso(fields: Fields, years: dict[int, int]) -> str:
    clock = _TIME.fullmatch(fields.get("clock") or "0")
    if len(fields.get("y", "")) not in (2, 4) or not clock:
        return "invalid"
    month = str(3 * int(fields["q"]) - 2) if "q" in fields else fields["m"]
    number = int(month) if month.isdigit() else _MONTHS.index(month.lower()) + 1
    hour, minute, second, half, zone = clock.groups("")
    hours = int(hour) % 12 + 12 * (half.lower() == "pm") if half else int(hour)
    year, day = years.get(int(fields["y"]), fields["y"]), int(fields.get("d") or 1)
    return f"{year}-{number:02}-{day:02}T{hours:02}:{minute or '00'}:{second or '00'}{zone}"
