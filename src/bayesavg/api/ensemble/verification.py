"""Calibrated forecasts and the raw ensemble, scored against what happened."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesavg.api.arguments import interval_level
from bayesavg.api.ensemble.cases import Cases
from bayesavg.core.arrays import Ints
from bayesavg.core.checks import number_between, whole_number
from bayesavg.core.distributions import Mixture
from bayesavg.core.errors import InputError, Notice
from bayesavg.forecasts.ensemble.scores import error_of_mean, rank_counts, score_rows
from bayesavg.report.document import Document, Summarised, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Verification(Summarised):
    """Scores over the rows that have both a forecast and an observation."""

    scores: pd.DataFrame
    """By score: its mean for the calibrated and the raw forecasts, their `difference`, and its
    standard error, `difference_se`."""
    pointwise: pd.DataFrame
    """Each row's scores, as in `pointwise["crps", "raw"]`."""
    pit: "pd.Series[float]"
    """Each row's probability integral transform."""
    ranks: "pd.Series[float]"
    """How often the observation took each rank among the raw members."""
    level: float
    """The probability of the intervals behind coverage and width."""
    notices: list[Notice]

    def __init__(
        self,
        mixture: Mixture,
        cases: Cases,
        level: Any,
        thresholds: Any,
        seed: int,
        in_sample: bool,
    ) -> None:
        rows = np.flatnonzero(~np.isnan(cases.observed + mixture.weights[:, 0]))
        if not len(rows):
            raise InputError(
                "No row has both a forecast and an observation, so there is nothing to verify. "
                "Include the observations' column, or pass them as observed."
            )
        mixture, cases = mixture.take(rows), cases.take(rows)
        raw, observed = cases.forecasts, cases.observed
        members = int((~np.isnan(raw)).any(axis=0).sum())
        self.level = interval_level(level) or max((members - 1) / (members + 1), 0.5)
        found = score_rows(mixture, raw, observed, self.level, _thresholds(thresholds, mixture))
        sides, dates = pd.Index(["calibrated", "raw"]), date_numbers(cases)
        tables = {name: pd.DataFrame(both.T, cases.index, sides) for name, both in found.items()}
        self.pointwise = pd.concat(tables, axis=1)
        means = [both.mean(axis=1) for both in found.values()]
        self.scores = pd.DataFrame(means, pd.Index(found, name="score"), sides).assign(
            difference=[ours - theirs for ours, theirs in means],
            difference_se=[error_of_mean(ours - theirs, dates) for ours, theirs in found.values()],
        )
        pit = mixture.pit(observed, whole_number("seed", seed, 0))
        self.pit = pd.Series(pit, cases.index, name="pit")
        ranks = pd.RangeIndex(1, members + 2, name="rank")
        self.ranks = pd.Series(rank_counts(raw, observed), ranks, name="count")
        text = "These rows trained the fit, which flatters it. Verify on others, or use a window."
        self.notices = [Notice(text, "in_sample")] if in_sample else []

    @property
    def plot(self) -> "VerificationPlots":
        return VerificationPlots(self)

    def summary(self) -> Document:
        legend = (
            f"Coverage and width are of central {self.level:.1%} intervals. For the other scores, "
            "lower is better."
        )
        table = Table.of(f"Mean scores over {len(self.pit):,} rows", self.scores, legend)
        return Document.of("Verification", [table], self.notices)


@dataclass(frozen=True)
class VerificationPlots:
    """The figures of a `Verification`. Each returns its axes."""

    verification: Verification

    def pit(self, bins: int = 10, ax: Any = None) -> "Axes":
        """The PIT histogram of the calibrated forecasts."""
        from bayesavg.plots.calibration import pit_histogram

        return pit_histogram(self.verification.pit.to_numpy(), bins, ax)

    def ranks(self, ax: Any = None) -> "Axes":
        """The rank histogram of the raw ensemble."""
        from bayesavg.plots.calibration import rank_histogram

        return rank_histogram(self.verification.ranks.to_numpy(), ax)


def date_numbers(cases: Cases) -> Ints:
    """Each row's place among the dates. Rows without dates are taken to be in order."""
    if cases.times is None:
        return np.arange(len(cases.index))
    return pd.factorize(cases.times, sort=True)[0].astype(np.int64)


def _thresholds(given: Any, mixture: Mixture) -> list[float]:
    if given is None:
        return [] if mixture.zero is None else [0.0]
    listed = given if pd.api.types.is_list_like(given) else [given]
    return [number_between("Each threshold", each, -np.inf) for each in listed]
