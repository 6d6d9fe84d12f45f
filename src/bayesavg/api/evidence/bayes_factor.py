"""A Bayes factor, with its error and its grade."""

import math
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from bayesavg.api.arguments import checked_level
from bayesavg.core.errors import Notice
from bayesavg.core.scales import evidence_label
from bayesavg.report.document import Document, Facts, Summarised
from bayesavg.report.numbers import significant


@dataclass(frozen=True, repr=False)
class BayesFactor(Summarised):
    """The evidence for `model` over that for `against`."""

    model: str
    against: str
    log_bayes_factor: float
    error: float | None
    """The standard error of `log_bayes_factor`. None if an estimate behind it has none."""
    converged: bool
    scale: str
    notices: list[Notice]

    @property
    def bayes_factor(self) -> float:
        return _exp(self.log_bayes_factor)

    @property
    def evidence(self) -> str:
        """The grade on `scale`, which also says if the estimate did not converge."""
        label = evidence_label(self.log_bayes_factor, self.scale)
        return label if self.converged else f"{label} (not converged)"

    def interval(self, level: float = 0.95) -> tuple[float, float]:
        """The Bayes factors that the Monte Carlo error leaves open."""
        level = checked_level(level)
        reach = math.nan if self.error is None else self.error * float(ndtri((1 + level) / 2))
        return _exp(self.log_bayes_factor - reach), _exp(self.log_bayes_factor + reach)

    def summary(self) -> Document:
        facts = {
            "Bayes factor": factor_text(self.log_bayes_factor),
            "Log Bayes factor": f"{self.log_bayes_factor:z.4f}",
            "Its standard error": error_text(self.error),
            "Evidence": self.evidence,
        }
        title = f"{self.model} against {self.against}"
        return Document.of(title, [Facts(facts)], self.notices)


def factor_text(log_factor: float) -> str:
    """A Bayes factor, even past the range of floating point."""
    if not 700 < abs(log_factor) < math.inf:
        return significant(math.exp(log_factor))
    exponent, rest = divmod(log_factor / math.log(10), 1)
    return f"{10**rest:.3f}e{exponent:+.0f}"


def error_text(error: float | None) -> str:
    return "unknown" if error is None or math.isnan(error) else significant(error, 2)


def _exp(log_value: float) -> float:
    with np.errstate(over="ignore"):
        return float(np.exp(log_value))
