"""`ba.cross_validate` and `ba.holdout`: scores on rows that the model never saw."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesavg.api import arguments
from bayesavg.api.predictive import inputs
from bayesavg.api.predictive.refitting import users_fits
from bayesavg.api.predictive.rules import RULES, Columns, score_rows
from bayesavg.api.predictive.score import Score
from bayesavg.api.predictive.splitting import Plan, Splitting
from bayesavg.api.running import resuming
from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.checks import one_of, whole_number
from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Runner
from bayesavg.io.output import FilePath
from bayesavg.predictive.weights import error_of_sum
from bayesavg.report.document import Section, Table
from bayesavg.report.numbers import significant

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(kw_only=True, repr=False, eq=False)
class Validation(Score):
    """A model's scores on rows that it was not fitted to. `elpd` is NaN without a log score."""

    rule: str
    """The rule by which `compare` ranks it."""
    columns: Columns
    fold: Ints
    rivals: dict[str, "Validation"] = field(default_factory=dict)
    """For a fit: the same scores for its best model, its full model and stepwise selection."""

    @property
    def mean(self) -> float:
        """The mean score of a row. A higher log score is better, and a lower one of any other."""
        return float(self.columns[self.rule].mean())

    @property
    def mean_se(self) -> float:
        return self._error(self.columns[self.rule])

    @property
    def table(self) -> pd.DataFrame:
        """Mean scores, and by how much the average beats each rival under `rule`, with its se."""
        sign, rows = 1 if self.rule == "log" else -1, dict[str, dict[str, float]]()
        for name, each in {"average" if self.rivals else "model": self, **self.rivals}.items():
            rows[name] = {rule: each.columns[rule].mean() for rule in RULES if rule in each.columns}
            with np.errstate(invalid="ignore"):
                gains = sign * (self.columns[self.rule] - each.columns[self.rule])
            gains[np.isnan(gains)] = 0.0
            rows[name] |= {"se": each.mean_se, "gain": gains.mean(), "gain_se": self._error(gains)}
        table = pd.DataFrame.from_dict(rows, "index").rename_axis("method")
        return table if self.rivals else table.drop(columns=["gain", "gain_se"])

    @property
    def plot(self) -> "ValidationPlots":
        return ValidationPlots(self)

    def _error(self, values: Floats) -> float:
        return error_of_sum(values, self.clusters) / len(values)

    def _columns(self) -> dict[str, Any]:
        shown = {name: each for name, each in self.columns.items() if name != "residuals"}
        return {"fold": self.fold, "observed": self.observed, **shown}

    def _sections(self) -> list[Section]:
        legend = f"Higher is better only for the log score. se is that of the {RULES[self.rule]}."
        if self.rivals:
            legend += f" gain: by how much the average has the better {RULES[self.rule]}."
        cells = self.table.map(significant).rename(columns=RULES)
        return [Table("Mean scores of the tested rows", cells, legend)]


@dataclass(frozen=True)
class ValidationPlots:
    validation: Validation

    def gains(self, ax: "Axes | None" = None) -> "Axes":
        """What the average gains over each rival, with 95% intervals."""
        from bayesavg.plots.prediction import differences

        if not self.validation.rivals:
            raise InputError("There are no rivals to plot. Pass several validations to compare.")
        table = self.validation.table.iloc[1:]
        label = f"Gain from averaging in mean {RULES[self.validation.rule]}"
        return differences(table["gain"], table["gain_se"], label, ax)


def cross_validate(
    model: Any,
    observed: Any = None,
    *,
    folds: Any = None,
    groups: Any = None,
    dates: Any = None,
    holdout: Any = None,
    rule: str = "auto",
    rivals: bool = True,
    date_order: str | None = None,
    seed: int = 0,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: FilePath | None = None,
    progress: bool = True,
) -> Validation:
    """Fit a model to some rows and score it on the others.

    Parameters
    ----------
    model, observed
        A `Fit`, which is made again from the start in each fold. Or a function of the positions of
        the training rows and of the test rows, with the `observed` values of all rows. It returns
        for the test rows what `holdout` takes.
    folds
        How many (10 by default), or each row's fold. For a fit, any value by row may be a column.
    groups
        Rows of one group are tested together, and count as one in standard errors.
    dates, date_order
        Each row's date or time, or True for the rows' order. The later half is cut into folds, and
        each is predicted from all before it. ``"dmy"``, ``"mdy"`` or ``"ymd"`` settles 01/02/2024.
    holdout
        One test set in place of folds: a share of the rows, groups or times, or a mask.
    rule
        ``"log"``, ``"crps"``, ``"squared-error"`` or ``"brier"``. The default is the log score, and
        the Brier score for a Cox model.
    rivals
        Whether to score a fit's best model, full model and stepwise AIC selection too.
    workers, executor, checkpoint, progress
        As in `fit`. The executor runs the folds, and the checkpoint records each. Without an
        executor, your own function runs in the calling thread.
    """
    rule = one_of("rule", rule, ["auto", *RULES])
    splitting = Splitting(folds, groups, dates, holdout, date_order, whole_number("seed", seed, 0))
    if inputs.is_fit(model):
        from bayesavg.api.predictive.fit_validation import validate_fit

        if observed is not None:
            raise InputError("A fit holds its own data. Give the other arguments by keyword.")
        threads = model._call.runner.workers if workers is None and executor is None else workers
        runner = Runner.of(threads, progress, executor)
        found = validate_fit(model, splitting, rule, bool(rivals), runner, checkpoint)
    elif callable(model) and observed is not None:
        runner = Runner.of(workers, progress, executor)
        found = _validate_function(model, observed, splitting, rule, runner, checkpoint)
    else:
        raise InputError("Pass a fit, or a function of (train, test) and the observed values.")
    arguments.warn_of(found.notices)
    return found


def holdout(predictions: Any, observed: Any = None, rule: str = "log") -> Validation:
    """Score predictions of data that the model never saw.

    Parameters
    ----------
    predictions
        A value for each observation, or draws of it with the observations on the last axis. For the
        ``"log"`` rule these are log-likelihoods, for ``"crps"`` predictive draws, for
        ``"squared-error"`` predictions, and for ``"brier"`` probabilities.
    observed
        The data. The log score does not need them.
    """
    values, rule = (
        np.atleast_1d(inputs.numbers("predictions", predictions)),
        one_of("rule", rule, list(RULES)),
    )
    if observed is None and rule != "log":
        raise InputError(f"The {RULES[rule]} needs the observed values.")
    y, labels = (None, None) if observed is None else inputs.observed_values(observed)
    tested = np.arange(values.shape[-1] if y is None else len(y))
    columns = score_rows(values, y, tested, rule, labels)
    return assemble(columns, rule, np.zeros_like(tested), None, labels, y, "one test set")


def assemble(
    columns: Columns,
    rule: str,
    fold: Ints,
    clusters: Ints | None,
    labels: "pd.Index[Any] | None",
    observed: Floats | None,
    method: str,
) -> Validation:
    return Validation(
        kind="validation",
        rule=rule,
        method=method,
        columns=columns,
        fold=fold,
        elpd=float(columns["log"].sum()) if "log" in columns else math.nan,
        pointwise=columns.get("log"),
        n_observations=len(fold),
        labels=labels,
        observed=observed,
        clusters=None if clusters is None else np.unique(clusters, return_inverse=True)[1],
    )


def gather(
    parts: list[tuple[Ints, Columns]], rule: str, plan: Plan, labels: "pd.Index[Any]", y: Floats
) -> Validation:
    """The scores of each fold's rows, in the data's order."""
    positions = np.concatenate([rows for rows, _ in parts])
    order = np.argsort(positions)
    columns = {
        name: np.concatenate([each[name] for _, each in parts])[order] for name in parts[0][1]
    }
    at = positions[order]
    clusters = None if plan.clusters is None else plan.clusters[at]
    return assemble(
        columns, rule, plan.folds.of_row[at], clusters, labels[at], y[at], plan.description
    )


def _validate_function(
    model: Callable[[Ints, Ints], Any],
    observed: Any,
    splitting: Splitting,
    rule: str,
    runner: Runner,
    checkpoint: FilePath | None,
) -> Validation:
    y, labels = inputs.observed_values(observed)
    if len(y) < 2:
        raise InputError("observed must hold the value of each row, and there must be two or more.")
    labels, rule = pd.RangeIndex(len(y)) if labels is None else labels, rule.replace("auto", "log")
    strata = y.astype(np.int64) if np.isin(y, (0, 1)).all() else None
    plan = splitting.plan(pd.DataFrame(index=labels), np.arange(len(y)), strata)

    def score(fold: int) -> tuple[Ints, Columns]:
        train, test = plan.folds.split(fold)
        returned = inputs.numbers("What the function returns", model(train, test.copy()))
        return test, score_rows(np.atleast_1d(returned), y, test, rule, labels)

    with resuming(runner, checkpoint, ("cross_validate", model, y, plan, rule)) as recorded:
        parts = users_fits(score, range(plan.folds.number), recorded, "Cross-validating")
    return gather(parts, rule, plan, labels, y)
