"""Models compared and combined by how well they predict."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesavg.api.predictive import inputs, weighing
from bayesavg.api.predictive.alignment import Aligned, align
from bayesavg.api.predictive.score import CRITERIA, TITLES, Score, fixed
from bayesavg.api.weighting import Comparison, ComparisonPlots
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.report.document import Document, Facts, Table
from bayesavg.report.numbers import probability, significant

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from bayesavg.api.distribution import Distribution

_MOST_SHOWN = 30


class PredictiveComparison(Comparison):
    """Its `table` keeps the models in the order given. `print` it to see them ranked.

    The table has each model's score, its `difference` from the best with the paired standard error,
    whether that difference is `clear`, and its `weight`.
    """

    def __init__(
        self,
        scores: Mapping[Any, Score],
        method: str,
        weights: Any = None,
        seed: int = 0,
        models: Mapping[Any, Any] | None = None,
    ) -> None:
        self._aligned: Aligned = align(scores)
        self._measure = weighing.measure_of(self._aligned)
        if method == "auto":
            method = "criterion" if self._measure in CRITERIA else "stacking"
        if weights is None:
            found = weighing.weights_by(method, self._aligned, seed)
        else:
            found, method = weighing.own_weights(weights, list(scores)), "fixed"
        table = weighing.differences(self._aligned).assign(weight=found.values)
        table = table if found.errors is None else table.assign(weight_error=found.errors)
        notices = [
            Notice(f"Model {str(name)!r}: {notice}", notice.kind, True)
            for name, score in scores.items()
            for notice in score.notices
            if notice.doubtful
        ]
        notices += self._aligned.notices + weighing.notices_for(table, self._aligned, found)
        super().__init__(method, table, notices)
        self.scores = dict(scores)
        self.models = dict(models or scores)
        """What was passed for each model. For `stack`, its fit."""
        self.gap = found.gap
        """After stacking, a proof: no other weights raise `elpd` by more than this."""
        self.weight_label = f"Weight ({method})"

    @property
    def pointwise(self) -> pd.DataFrame:
        """Each model's score at each observation."""
        values = self._aligned.column(self._measure.replace("elpd", "log"))
        if values is None:
            raise InputError(f"{TITLES[self._measure]} has no value for each observation. Use loo.")
        return pd.DataFrame(values, self._aligned.labels, self.table.index)

    @property
    def elpd(self) -> float | None:
        """That of the mixture. It is a little high if the weights were fitted to the same rows."""
        if (logs := self._aligned.column("log")) is None:
            return None
        weights = self.table["weight"].to_numpy()
        terms = logs[:, weights > 0] + np.log(weights[weights > 0] * np.count_nonzero(weights))
        return float(inputs.log_mean(terms.T).sum())

    def draws(
        self,
        draws: Mapping[Any, Any] | None = None,
        count: int | None = None,
        *,
        new: Any = None,
        variable: str | None = None,
        seed: int = 0,
    ) -> Any:
        """Draws from the mixture, as an array (draw, ...).

        `draws` holds each model's predictive draws: arrays (draw,), (draw, row) or (chain, draw,
        row, ...), or ArviZ objects or files. By default they are the `posterior_predictive` of the
        models compared. The default `count` is the most that need no draw twice, up to the size of
        one model's sample. Fits make their own draws, of their rows or of the `new` ones.
        """
        from bayesavg.api.predictive import combining

        read = combining.own_draws if draws is None else combining.given_draws
        weighted = self._weighted(self.models if draws is None else draws)
        if all(inputs.is_fit(model) for _, model in weighted.values()):
            from bayesavg.api.predictive.mixed_fits import draw_mixture

            return draw_mixture(list(weighted.values()), new, count, seed)
        if new is not None:
            raise InputError("new is for models that are fits. Pass each model's draws for it.")
        return combining.mix_draws(weighted, lambda each: read(each, variable), count, seed)

    def combine(self, predictions: Mapping[Any, Any]) -> "Distribution":
        """The mixture of each model's table of normal `mean` and `sd`, or its `Distribution`."""
        from bayesavg.api.predictive import combining

        return combining.mix_distributions(self._weighted(predictions))

    def predict(
        self, new: Any = None, of: str = "mean", level: float | None = 0.95, **by_row: Any
    ) -> pd.DataFrame:
        """For fits: the mixture's mean, sd and interval. The arguments are `Fit.predict`'s."""
        from bayesavg.api.predictive.mixed_fits import predict_mixture

        if not all(map(inputs.is_fit, self.models.values())):
            raise InputError("predict needs models that are fits. Use draws or combine.")
        return predict_mixture(list(self._weighted(self.models).values()), new, of, level, by_row)

    @property
    def plot(self) -> "PredictivePlots":
        return PredictivePlots(self)

    def summary(self) -> Document:
        first, ranked = next(iter(self.scores.values())), self.table.sort_values("rank")
        facts = {"Observations": f"{first.n_observations:,}"} if first.n_observations else {}
        facts |= {"Models": f"{len(ranked):,}", "Weights": self.method}
        if (elpd := self.elpd) is not None:
            facts["elpd of the mixture"] = fixed(elpd)
        shown = ranked[(ranked["rank"] <= _MOST_SHOWN) | (ranked["weight"] >= 0.01)]
        legend = f"{'Higher' if self._measure == 'elpd' else 'Lower'} {self._measure} is better."
        legend += " clear: whether the difference from the best is large enough to call."
        if hidden := len(ranked) - len(shown):
            legend += f" {hidden:,} more models are in .table."
        table = Table("From best to worst", self._cells(shown), legend)
        title = f"Models compared by {TITLES[first.kind]}"
        return Document.of(title, [Facts(facts), table], self.notices)

    def _cells(self, table: pd.DataFrame) -> pd.DataFrame:
        is_loss = self._measure not in ("elpd", *CRITERIA)
        formats: dict[Any, Any] = {"weight": probability, "weight_error": probability}
        formats |= {"clear": lambda clear: "yes" if clear else "no", "high_k": str}
        cells: pd.DataFrame = table.drop(columns="rank").apply(
            lambda column: column.map(formats.get(column.name, significant if is_loss else fixed))
        )
        cells.loc[table["rank"] == 1, "clear"] = ""
        return cells.rename(columns={"difference": "diff", "difference_se": "diff_se"})

    def _weighted(self, by_model: Mapping[Any, Any]) -> dict[Any, tuple[float, Any]]:
        """A model with no weight needs nothing."""
        weights = self.weights[self.weights > 0]
        given = list(by_model.keys()) if hasattr(by_model, "keys") else []
        if set(weights.index) - set(given) or set(given) - set(self.scores):
            raise InputError(
                f"Pass a dictionary with an entry for each of {quoted(weights.index)}; got "
                f"{quoted(given) or type(by_model).__name__}."
            )
        return {name: (weight, by_model[name]) for name, weight in weights.items()}


@dataclass(frozen=True)
class PredictivePlots(ComparisonPlots):
    comparison: PredictiveComparison

    def differences(self, ax: "Axes | None" = None) -> "Axes":
        """Each model's difference from the best, with its paired 95% interval."""
        from bayesavg.plots.prediction import differences

        table, measure = (
            self.comparison.table.nsmallest(_MOST_SHOWN, "rank"),
            self.comparison._measure,
        )
        label = f"Difference in {TITLES.get(measure, measure)} from the best model"
        return differences(table["difference"], table.get("difference_se"), label, ax)

    def pointwise(self, first: Any = None, second: Any = None, ax: "Axes | None" = None) -> "Axes":
        """Where two models differ, observation by observation. The default is the best two."""
        from bayesavg.plots.prediction import pointwise_differences

        scores, ranked = self.comparison.pointwise, self.comparison.table.sort_values("rank").index
        first = next((name for name in ranked if name != second), None) if first is None else first
        second = (
            next((name for name in ranked if name != first), None) if second is None else second
        )
        if first not in ranked or second not in ranked:
            raise InputError(f"Name two of the models {quoted(ranked)}.")
        gaps = scores[first] - scores[second]
        return pointwise_differences(gaps, self.comparison._measure, (first, second), ax)
