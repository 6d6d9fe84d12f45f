"""What a single fit and a rolling one share."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesavg.api.distribution import Distribution
from bayesavg.api.ensemble.cases import Cases, Layout
from bayesavg.api.ensemble.verification import Verification
from bayesavg.core.distributions import Mixture
from bayesavg.core.errors import Notice
from bayesavg.forecasts.ensemble.families import FAMILIES
from bayesavg.forecasts.ensemble.fitting import Settings
from bayesavg.report.document import Document, Facts, Section, Summarised

if TYPE_CHECKING:
    from bayesavg.api.ensemble.plots import EnsemblePlots

_SAFEGUARDS = ("least_mean", "least_chance")


class Calibrated(Summarised):
    notices: list[Notice]
    """What was left out or is in doubt, as sentences that programs can sort by `kind`."""

    members: "pd.Index[str]"
    """Their names."""

    _needs: tuple[str, ...] = ()
    """Which of their dates and stations new rows must have."""

    def __init__(self, settings: Settings, layout: Layout, cases: Cases) -> None:
        self._settings, self._layout, self._cases = settings, layout, cases
        self.members = pd.Index(settings.members, name="member")

    def predict(self, new: Any = None) -> Distribution:
        """The predictive distribution of each row of `new`: by default, of the data first given.

        `new` is a frame or a file with the members' columns, or an array with them in order.
        """
        # A single fit's forecasts hang on no date, and one day's date may be ambiguous.
        layout = self._layout if self._needs else replace(self._layout, dates=None, stations=None)
        cases = self._cases if new is None else layout.read_new(new, needs=self._needs)
        return Distribution(self._mixture(cases), cases.index, self._layout.observed)

    def verify(
        self,
        new: Any = None,
        observed: Any = None,
        *,
        level: float | None = None,
        thresholds: Sequence[float] | float | None = None,
        seed: int = 0,
    ) -> Verification:
        """Score the forecasts, and the raw ensemble, against the observations.

        Parameters
        ----------
        new, observed
            Rows to score, and their observations if `new` lacks that column. By default, the data
            first given.
        level
            Of the central intervals. The default is that of m members' range, (m - 1)/(m + 1).
        thresholds
            Give the Brier score of exceeding each. For precipitation the default is zero.
        seed
            Spreads the PIT of a dry row over the chance of zero.
        """
        cases = self._read(new, observed)
        in_sample = new is None and observed is None and not self._needs
        return Verification(self._mixture(cases), cases, level, thresholds, seed, in_sample)

    @property
    def plot(self) -> "EnsemblePlots":
        from bayesavg.api.ensemble.plots import EnsemblePlots

        return EnsemblePlots(self)

    @property
    def _sources(self) -> set[str]:
        return {*self.members}

    @abstractmethod
    def _mixture(self, cases: Cases) -> Mixture: ...

    def _read(self, new: Any, observed: Any = None) -> Cases:
        if new is not None:
            return self._layout.read_new(new, observed, self._needs)
        if observed is None:
            return self._cases
        own = pd.DataFrame(self._cases.forecasts, self._cases.index, self.members)
        return replace(self._cases, observed=self._layout.read_new(own, observed).observed)

    def _document(self, facts: dict[str, str], *sections: Section) -> Document:
        settings = self._settings
        family = next(name for name, kind in FAMILIES.items() if type(settings.family) is kind)
        groups, spread = len(np.unique(settings.groups)), settings.spread
        members = f"{len(self.members)}" + (f", in {groups} groups" * (groups < len(self.members)))
        model = f"{family}; bias: {settings.bias}; spread: {spread}"
        if settings.tune_spread or settings.cross_validate:
            model += f", tuned by {'held-out ' * settings.cross_validate}CRPS"
        return Document.of(
            f"Ensemble model averaging for {self._layout.observed}",
            [Facts({"Model": model, "Members": members} | facts), *sections],
            self.notices,
        )


def published(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: values for name, values in parameters.items() if name not in _SAFEGUARDS}
