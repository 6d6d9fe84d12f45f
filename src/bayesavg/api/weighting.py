"""What every result of `ba.compare` offers, however its models were scored."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import pandas as pd

from bayesavg.core.errors import Notice
from bayesavg.report.document import Summarised

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Comparison(Summarised):
    """Models with a weight each. `print` it for a summary."""

    weight_label = "Weight"

    def __init__(self, method: str, table: pd.DataFrame, notices: Iterable[Notice]) -> None:
        self.method = method
        """How the weights were found."""
        self.table = table
        """A row for each model, with its `weight`, and its `weight_error` if that is known."""
        self.notices = list(notices)

    @property
    def weights(self) -> "pd.Series[float]":
        """The weight of each model. They sum to one."""
        return self.table["weight"].copy()

    @property
    def plot(self) -> "ComparisonPlots":
        return ComparisonPlots(self)


@dataclass(frozen=True)
class ComparisonPlots:
    comparison: Comparison

    def weights(self, ax: "Axes | None" = None) -> "Axes":
        """A bar for each model's weight, with its error and its prior where it has them."""
        from bayesavg.plots.weights import weights

        table = self.comparison.table
        errors, prior = (
            table[name].to_numpy() if name in table else None for name in ("weight_error", "prior")
        )
        label = self.comparison.weight_label
        return weights(list(table.index), table["weight"].to_numpy(), errors, prior, label, ax)
