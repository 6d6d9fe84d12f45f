"""One fit to one set of training rows."""

import pandas as pd

from bayesavg.api.ensemble.base import Calibrated, published
from bayesavg.api.ensemble.cases import Cases, Layout
from bayesavg.core.distributions import Mixture
from bayesavg.core.errors import Notice
from bayesavg.forecasts.ensemble.fitting import Calibration, Settings, forecast
from bayesavg.io.dates import show_date
from bayesavg.io.output import FilePath
from bayesavg.report.document import Document, Table
from bayesavg.report.numbers import cell, probability


class Ensemble(Calibrated):
    """An ensemble calibrated on one set of rows. `ba.ensemble` makes it."""

    def __init__(
        self,
        settings: Settings,
        layout: Layout,
        cases: Cases,
        calibration: Calibration,
        notices: list[Notice],
    ) -> None:
        super().__init__(settings, layout, cases)
        self._calibration, self.notices = calibration, [*notices, *calibration.notices]

    @property
    def weights(self) -> "pd.Series[float]":
        """By member. They sum to one."""
        return self.parameters["weight"]

    @property
    def parameters(self) -> pd.DataFrame:
        """By member: the weight, the bias correction, and the family's own parameters."""
        return pd.DataFrame(published(self._calibration.parameters), self.members)

    @property
    def log_likelihood(self) -> float:
        """Summed over the training rows. For "gamma0", amounts are on their root's scale."""
        return self._calibration.log_likelihood

    @property
    def n_rows(self) -> int:
        """How many rows trained the fit."""
        return self._calibration.rows

    def save(self, path: FilePath) -> None:
        """Write a file that `ba.load` opens. It holds the training rows too."""
        from bayesavg.api.ensemble import saved

        saved.save(self, path)

    def summary(self) -> Document:
        training = f"{self.n_rows:,} rows"
        if (times := self._cases.times) is not None:
            times = times[self._cases.usable()]
            training += f", from {show_date(times.min())} to {show_date(times.max())}"
        facts = {"Training": training, "Log likelihood": f"{self.log_likelihood:.3f}"}
        cells = self.parameters.map(cell).assign(weight=self.weights.map(probability))
        return self._document(facts, Table("Members", cells))

    def _mixture(self, cases: Cases) -> Mixture:
        return forecast(self._settings.family, self._calibration.parameters, cases.forecasts)
