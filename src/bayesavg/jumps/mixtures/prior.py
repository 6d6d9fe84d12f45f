"""The prior on a mixture's components."""

from dataclasses import dataclass, fields

from bayesavg.core.checks import number_between
from bayesavg.core.errors import InputError


@dataclass(frozen=True, slots=True)
class MixturePrior:
    """Richardson and Green's (1997) prior, with each column in units of its range.

        weights ~ Dirichlet(concentration)      mean ~ Normal(midpoint, mean_sd²)
        precision ~ Gamma(shape, rate)          rate ~ Gamma(rate_shape, rate_rate)

    With d columns, the precision matrix is Wishart with 2 shape degrees of freedom and mean
    shape / rate, and each column has its own rate. `shape` defaults to d + 1, and `rate_shape` to
    a tenth of `shape`.
    """

    concentration: float = 1.0
    mean_sd: float = 1.0
    shape: float | None = None
    rate_shape: float | None = None
    rate_rate: float = 10.0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if value is not None or field.default is not None:
                number_between(field.name, value, 1e-6 if field.name == "rate_rate" else 0.04, 1e6)

    def shapes(self, columns: int) -> tuple[float, float]:
        """`shape` and `rate_shape`, with the defaults filled in."""
        shape = self.shape or columns + 1.0
        if shape < columns / 2:
            raise InputError(f"shape must be at least half the number of columns; got {shape}.")
        return shape, self.rate_shape or shape / 10
