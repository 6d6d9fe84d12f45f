"""The record that every estimator of the evidence returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import Notice

REPLICATES = 32

_NOT_CONVERGED = "not-converged"
_STUDENT_OVER_NORMAL = 1.04


@dataclass(frozen=True)
class Estimate:
    log_evidence: float
    error: float | None
    """The standard error of `log_evidence`: zero if exact, None if the method has none."""
    diagnostics: Mapping[str, float] = field(default_factory=dict)
    notices: tuple[Notice, ...] = ()
    draws: Floats | None = None
    """Equally weighted posterior draws of the parameters, one a row."""
    log_likelihoods: Floats | None = None
    """Of the draws."""

    @property
    def converged(self) -> bool:
        return all(notice.kind != _NOT_CONVERGED for notice in self.notices)


def not_converged(reason: str) -> Notice:
    """The notice that marks an estimate as not converged. `reason` gives cause and remedy."""
    return Notice(f"The estimate did not converge: {reason}", _NOT_CONVERGED, doubtful=True)


def replicate_error(replicates: Floats) -> float:
    """The standard error of the mean of `REPLICATES` values, widened for its own uncertainty."""
    return _STUDENT_OVER_NORMAL * float(replicates.std(ddof=1)) / math.sqrt(len(replicates))
