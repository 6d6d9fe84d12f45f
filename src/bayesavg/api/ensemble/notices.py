"""What to tell the user about a table of forecasts, and about its windows."""

from collections import Counter

import numpy as np
import pandas as pd

from bayesavg.api.ensemble.cases import Cases, Layout
from bayesavg.api.ensemble.verification import date_numbers
from bayesavg.core.arrays import Floats
from bayesavg.core.distributions import Mixture
from bayesavg.core.errors import Notice
from bayesavg.forecasts.ensemble.fitting import Calibration, Settings
from bayesavg.forecasts.ensemble.scores import error_of_mean
from bayesavg.forecasts.ensemble.windows import Outcome, Plan, has_fit
from bayesavg.io.dates import show_date

_CODES = np.array([99, 99.9, 99.99, 999, 999.9, 999.99, 9999, 9999.9, 99999, 999999, 32767, 32768])
"""With either sign, what archives of weather and river data write for a missing value."""
_FILL_VALUE = 1e19
_LEVEL, _LEAST_COVERAGE = 0.8, 0.7


def input_notices(cases: Cases, layout: Layout, family: str, calm: float | None) -> list[Notice]:
    usable, notices = cases.usable(), []
    if dropped := len(cases.index) - len(usable):
        text = f"{dropped:,} of the rows lack an observation or every forecast, and do not train."
        notices.append(Notice(text, "missing"))
    if gaps := np.isnan(cases.forecasts[usable]).any(axis=1).sum():
        text = f"{gaps:,} of the rows lack some members. The others share their weight there."
        notices.append(Notice(text, "missing_members"))
    if cases.times is not None and (repeats := pd.DataFrame(cases.labels()).duplicated().sum()):
        text = (
            f"{repeats:,} of the rows repeat a date. They are pooled, as if from different "
            "stations. Name the stations to check for duplicates."
        )
        notices.append(Notice(text, "repeated_dates"))
    return [*notices, *_codes(cases, layout), *_zeros(cases.observed[usable], family, calm)]


def window_notices(
    plan: Plan, outcomes: list[Outcome], cases: Cases, expected: bool = True
) -> list[Notice]:
    """`expected` says that rows without a full window are no surprise, as at the data's start."""
    notices, choice = [], plan.choice
    if early := (choice < 0).sum():
        text = f"{early:,} of the rows have no forecast, because no full window precedes them."
        notices.append(Notice(text, "no_window", doubtful=not expected))
    if len(failed := np.flatnonzero((choice >= 0) & ~has_fit(outcomes, choice))):
        row, labels = failed[0], cases.labels()
        place = f" at {labels['station'][row]}" if "station" in labels else ""
        text = (
            f"{len(failed):,} of the rows have no forecast, because their window could not be "
            f"fitted. One is {show_date(labels['date'][row])}{place}. {outcomes[choice[row]]}"
        )
        notices.append(Notice(text, "failed_windows", doubtful=True))
    counts = Counter(n for each in outcomes if isinstance(each, Calibration) for n in each.notices)
    for notice, count in counts.items():
        text = f"In {count:,} of {len(outcomes):,} windows: {notice}"
        notices.append(Notice(text, notice.kind, notice.doubtful))
    return notices


def coverage_notices(mixture: Mixture, cases: Cases, settings: Settings) -> list[Notice]:
    """Whether forecasts made out of sample have proved too narrow, beyond chance."""
    chances = mixture.cdf(cases.observed)
    # A dry or a calm row stands for a range of chances, so it gets the benefit of the doubt.
    held = (abs(chances - 0.5) <= _LEVEL / 2) | (cases.observed == settings.family.bounds[0])
    rows = np.flatnonzero(~np.isnan(chances))
    if not len(rows) or (coverage := held[rows].mean()) >= _LEAST_COVERAGE:
        return []
    if not coverage + 3 * error_of_mean(1.0 * held[rows], date_numbers(cases.take(rows))) < _LEVEL:
        return []
    remedy = "Try" if settings.cross_validate else "Set the cross-validate option, or try"
    text = (
        f"The forecasts are too confident: their {_LEVEL:.0%} intervals held {coverage:.0%} of the "
        f"observations. {remedy} other windows, or pooled stations."
    )
    return [Notice(text, "coverage", doubtful=True)]


def _codes(cases: Cases, layout: Layout) -> list[Notice]:
    columns = zip(
        (layout.observed, *layout.members), (cases.observed, *cases.forecasts.T), strict=True
    )
    for name, values in columns:
        if (code := _code_in(values)) is not None:
            text = (
                f"{name!r} holds {code:g}, far from its other values, and it was used as data. "
                "If it is a code for a missing value, mark it as missing."
            )
            return [Notice(text, "missing_code", doubtful=True)]
    return []


def _code_in(values: Floats) -> float | None:
    for end in (np.fmin.reduce(values), np.fmax.reduce(values)):
        if abs(end) > _FILL_VALUE or (abs(abs(end) - _CODES) < 1e-3).any():
            others = values[(values != end) & ~np.isnan(values)]
            if len(others) and abs(others - end).min() > np.ptp(others) > 0:
                return float(end)
    return None


def _zeros(observed: Floats, family: str, calm: float | None) -> list[Notice]:
    zeros = (observed == 0).sum()
    if family != "gamma0" and 3 * zeros > len(observed) and observed.min() == 0:
        text = (
            "Over a third of the observations are zero, to which this family gives no probability. "
            "For precipitation, use the family 'gamma0'."
        )
        return [Notice(text, "zeros", doubtful=True)]
    if family == "gamma" and calm is None and zeros:
        text = (
            f"{zeros:,} of the observations are zero, and are read as less than the least positive "
            "one. Set calm to the instrument's threshold or, for true zeros, use 'gamma0'."
        )
        return [Notice(text, "calm")]
    return []
