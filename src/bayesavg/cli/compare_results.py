"""What `bayesavg compare` prints and draws."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesavg.api.predictive.check_result import Check
from bayesavg.api.predictive.comparison import PredictiveComparison
from bayesavg.api.predictive.score import LooScore, Score
from bayesavg.cli import output
from bayesavg.core.errors import InputError, Notice

PLOTS = (
    *("differences", "weights", "pointwise", "pareto-k", "gains"),
    *("replicates", "statistic", "pit", "coverage"),
)


@dataclass(frozen=True)
class Found:
    comparison: PredictiveComparison
    checks: Mapping[str, Check]
    reading_notices: Sequence[Notice]

    @property
    def notices(self) -> list[Notice]:
        """The comparison has taken over the doubtful notices of each score."""
        own = [(name, n) for name, score in self.comparison.scores.items() for n in score.notices]
        own = [(name, notice) for name, notice in own if not notice.doubtful]
        own += [(name, notice) for name, check in self.checks.items() for notice in check.notices]
        named = [Notice(f"Model {name!r}: {each}", each.kind, each.doubtful) for name, each in own]
        return [*self.reading_notices, *self.comparison.notices, *named]

    @property
    def table(self) -> pd.DataFrame:
        score: Any = self.comparison.scores[self._best]
        has_rivals = getattr(score, "rivals", None)
        return score.table if has_rivals else self.comparison.table.sort_values("rank")

    def draw(self, name: str, ax: Any) -> Any:
        for result in (
            self.comparison,
            self.comparison.scores[self._best],
            self.checks.get(self._best),
        ):
            if draw := getattr(getattr(result, "plot", None), name.replace("-", "_"), None):
                return draw(ax=ax)
        need = {"pareto-k": "leave-one-out scores", "gains": "one fit and --folds"}
        raise InputError(f"The plot {name} needs {need.get(name, '--check')}.")

    def as_text(self) -> str:
        scores = self.comparison.scores
        main = self.comparison if len(scores) > 1 else scores[self._best]
        parts = [
            f"{name}: {output.as_text(check.summary())}" for name, check in self.checks.items()
        ]
        return "\n\n".join([output.as_text(main.summary()), *parts])

    def as_json(self) -> str:
        names = ("method", "weights", "elpd", "gap", "table")
        document = {name: getattr(self.comparison, name) for name in names}
        document["scores"] = {name: _of_score(s) for name, s in self.comparison.scores.items()}
        if self.checks:
            document["checks"] = {
                name: {
                    "statistics": each.table,
                    "coverage": each.coverage(),
                    "pit": each.pit.tolist(),
                }
                for name, each in self.checks.items()
            }
        return output.as_json(document | {"notices": self.notices})

    @property
    def _best(self) -> Any:
        return self.comparison.table["rank"].idxmin()


def _of_score(score: Score) -> dict[str, Any]:
    names = ["kind", "elpd", "se", "p", "criterion", "n_observations", "pointwise"]
    names += ["pareto_k", "k_threshold", "monte_carlo_error"] * isinstance(score, LooScore)
    names += ["rule", "table"] * (score.kind == "validation")
    return {name: getattr(score, name) for name in names}
