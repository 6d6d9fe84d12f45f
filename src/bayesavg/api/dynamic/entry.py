"""`ba.dynamic`: dynamic model averaging and selection."""

from collections.abc import Mapping, Sequence
from typing import Any

from bayesavg.api import arguments
from bayesavg.api.arguments import Names
from bayesavg.api.dynamic.history import History
from bayesavg.api.dynamic.result import DynamicFit
from bayesavg.api.dynamic.study import Request, Study
from bayesavg.core.checks import one_of, whole_number
from bayesavg.core.errors import InputError
from bayesavg.core.tasks import Runner
from bayesavg.forecasts.dynamic.settings import Settings
from bayesavg.io.frames import as_frame
from bayesavg.io.output import FilePath
from bayesavg.regression.formula import column_names
from bayesavg.regression.formula.parsing import formula_texts


def dynamic(
    formula: str | Sequence[str],
    data: Any,
    *,
    coefficient_forgetting: float | Sequence[float] = 0.99,
    model_forgetting: float | Sequence[float] = 0.99,
    horizon: int = 1,
    always: Names = (),
    max_size: int | None = None,
    heredity: str | None = "strong",
    dates: str | None = "auto",
    date_order: str | None = None,
    variance: str | float = "conjugate",
    variance_forgetting: float | str = "auto",
    prior_variance: float | Mapping[str, float] | str = "auto",
    initial_variance: float | str = "auto",
    warmup: int | str = "auto",
    probability_floor: float = 0.0,
    forecast_weights: str = "predicted",
    workers: int | None = None,
    executor: Any = None,
    checkpoint: FilePath | None = None,
    progress: bool = True,
) -> DynamicFit:
    """Forecast a series by averaging regressions whose coefficients and weights change over time.

    Parameters
    ----------
    formula, data
        A formula such as ``"y ~ lag(y) + lag(x, 2)"``, whose subsets of terms are the models, or
        a list of formulas; and a frame or a file's path, with a row for each period.
    coefficient_forgetting, model_forgetting
        The weight that the past keeps at each row; 1 forgets nothing. Lists are averaged over.
    horizon
        Each row is forecast from the responses at least this many rows before it.
    always, max_size
        Terms in every model, and the most terms in a model besides those.
    heredity
        ``"strong"`` if an interaction needs its parents, or None.
    dates, date_order
        The column that orders the rows, or None to take them as they come. The default looks for
        an index or a column of dates. ``"dmy"``, ``"mdy"`` or ``"ymd"`` settles 01/02/2024.
    variance, variance_forgetting
        How the noise variance is learnt: ``"conjugate"``, ``"ewma"``, ``"moment"`` or ``"edma"``;
        or its known value. And the weight that its past keeps.
    prior_variance, initial_variance
        The coefficients' variance about a prior mean of zero, as a number or by column; and the
        first noise variance. By default both come from the warm-up, free of the data's units.
    warmup
        How many complete rows set those defaults. Their forecasts and coefficients are NaN. It may
        be as few as 4; the default is three more than the largest model's terms, and at least 8.
    probability_floor
        Added to each model's probability after every update.
    forecast_weights
        Forecasts mix with the probabilities after forgetting, ``"predicted"``, or before it,
        ``"updated"``.
    workers, executor, checkpoint, progress
        As in `fit`.
    """
    settings, runner = Settings.of(locals()), Runner.of(workers, progress, executor)
    texts = formula_texts(formula)
    if max_size is not None and not isinstance(formula, str):
        raise InputError("A list of formulas fixes the models. Remove max_size.")
    request = Request(
        formula=formula if isinstance(formula, str) else list(texts),
        always=arguments.names("always", always),
        heredity=one_of("heredity", heredity or "none", ["strong", "none"]) == "strong",
        max_size=None if max_size is None else whole_number("max_size", max_size, 0),
        settings=settings,
    )
    history = History.of(as_frame(data, column_names(formula)), dates, date_order)
    fit = DynamicFit(Study.of(request, history, runner, checkpoint), runner)
    arguments.warn_of(fit.notices)
    return fit
