"""`ba.check`: could the model have produced the data?"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.api import arguments
from bayesavg.api.predictive import inputs
from bayesavg.api.predictive.check_result import Check
from bayesavg.core.arrays import Floats
from bayesavg.core.autocorrelation import effective_size
from bayesavg.core.checks import one_of, whole_number
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.core.tasks import Runner
from bayesavg.io.draws import labelled_data, positions_of
from bayesavg.predictive import checks, pareto
from bayesavg.predictive.blocks import Draws

_USUAL = ("mean", "sd", "min", "median", "max", "skewness")
_SHOWN_SETS = 50
_MOST_DRAWS = 10**6


def check(
    replicates: Any,
    observed: Any = None,
    statistics: Any = None,
    *,
    log_lik: Any = None,
    variable: str | None = None,
    axes: Sequence[str] | None = None,
    draws: int | None = None,
    level: float = 0.95,
    seed: int = 0,
    workers: int | None = None,
    progress: bool = True,
) -> Check:
    """Compare the data with replicates of them from the posterior.

    Parameters
    ----------
    replicates, observed
        Posterior predictive draws, in any form that `loo` takes, and the data. An ArviZ object or a
        `Fit` holds both. For a fit, `draws` is the number of replicates.
    statistics
        Names, or functions from a data set to a number, in a list or a dictionary. The names are
        mean, sd, min, median, max, skewness, kurtosis, zeros, dispersion and autocorrelation.
    log_lik
        The log-likelihood at the same draws, so that each observation can be left out of its own
        prediction. It is found if the replicates' source holds it.
    """
    runner, seed = Runner.of(workers, progress), whole_number("seed", seed, 0)
    tails = (1 + np.array([-1, 1]) * arguments.checked_level(level)) / 2
    if inputs.is_fit(replicates):
        if observed is not None or log_lik is not None:
            raise InputError("A fit holds its own data. Give statistics= by keyword.")
        simulated, logs, data = _of_fit(replicates, draws, seed)
    else:
        simulated, logs, data = _of_draws(replicates, observed, log_lik, variable, axes)
    y = np.asarray(data, dtype=np.float64)
    chosen = _statistics(statistics, y)
    with inputs.naming_observations(data.index, "replicate or log-likelihood"):
        ranks = checks.ranks(simulated, y, logs, runner)
    parts: list[Floats] = []
    examples = []
    count = simulated.shape[0] * simulated.shape[1]
    for sets in checks.data_sets(simulated):
        first = -sum(map(len, parts)) % (step := max(1, count // _SHOWN_SETS))
        examples.append(sets[first::step].copy())
        parts.append(_measure(chosen, sets))
    replicated = pd.DataFrame(np.vstack(parts), columns=list(chosen))
    table = _table(replicated, _measure(chosen, y[None].copy())[0], simulated.shape[0], tails)
    notices = _notices(table, ranks, count, tails[0], data.index, logs is not None)
    arguments.warn_of(notices)
    pit = pd.Series(ranks.pit(seed), data.index, name="pit")
    return Check(table, replicated, data, pit, logs is not None, np.vstack(examples), notices)


Sources = tuple[Draws, Draws | None, "pd.Series[float]"]


def _of_fit(fit: Any, draws: int | None, seed: int) -> Sources:
    from bayesavg.api.predictive import fits

    seen = fits.observations(fit)
    if draws is not None and whole_number("draws", draws, inputs.FEWEST_DRAWS) > _MOST_DRAWS:
        raise InputError(f"draws can be at most {_MOST_DRAWS:,}.")
    data = pd.Series(seen.rows.y, seen.labels, name=fit._analysis.design.encoder.response)
    return *fits.simulate(fit, seen.rows, draws, seed), data


def _of_draws(
    source: Any, observed: Any, log_lik: Any, variable: str | None, axes: Sequence[str] | None
) -> Sources:
    found = inputs.pointwise_draws(source, "posterior_predictive", variable, axes)
    y, labels = inputs.observed_values(_observed(source, found, observed))
    if len(y) != found.values.shape[2] or len(y) < 2:
        raise InputError(
            f"There are {len(y):,} observed values, and a replicate has {found.values.shape[2]:,}. "
            "These must match, and be 2 or more. The observations go on the last axis."
        )
    logs: Draws | None
    if log_lik is not None:
        logs = inputs.pointwise_draws(log_lik, axes=axes).ordered_as(found.labels)
    else:
        logs = inputs.log_lik_beside(source, found, axes)
    if logs is not None and logs.shape != found.values.shape:
        raise InputError(
            f"The log-likelihood has shape {logs.shape} and the replicates {found.values.shape}. "
            "They must come from the same draws."
        )
    return found.values, logs, pd.Series(y, found.labels if labels is None else labels, name="y")


def _observed(source: Any, replicates: inputs.Pointwise, given: Any) -> Any:
    if (labelled := labelled_data(given)) is not None:
        return labelled.ordered_as(replicates.labels).values
    if isinstance(given, pd.Series) and (labels := replicates.labels) is not None:
        order = None if inputs.are_positions(labels) else positions_of(labels, given.index)
        return given if order is None else given.iloc[order]
    found = replicates.observed if given is None else given
    if found is None:  # Stan's replicates have a name of their own, such as y_rep.
        found = inputs.observed_beside(source, None, replicates.labels, replicates.values.shape[2])
    if found is None:
        raise InputError("Pass the observed data too, as in check(replicates, observed).")
    return found


def _statistics(given: Any, y: Floats) -> dict[str, checks.Statistic]:
    if given is None:
        is_binary, is_count = np.isin(y, (0, 1)).all(), ((y >= 0) & (y == np.round(y))).all()
        given = ["mean"] if is_binary else [*_USUAL, *["zeros", "dispersion"] * bool(is_count)]
    if not isinstance(given, Mapping):
        listed, given = list(given) if isinstance(given, list | tuple) else [given], {}
        for number, each in enumerate(listed, 1):
            name = getattr(each, "__name__", str(each))
            given[f"statistic {number}" if name in ("<lambda>", *given) else name] = each
    if not given:
        raise InputError("Name at least one statistic.")
    return {
        str(name): _for_each_set(each)
        if callable(each)
        else checks.STATISTICS[one_of("statistic", each, list(checks.STATISTICS))]
        for name, each in given.items()
    }


def _for_each_set(function: Callable[[Floats], Any]) -> checks.Statistic:
    return lambda sets: inputs.numbers("A statistic", [function(each.copy()) for each in sets])


def _measure(chosen: Mapping[str, checks.Statistic], sets: Floats) -> Floats:
    values = {name: statistic(sets) for name, statistic in chosen.items()}
    for name, each in values.items():
        if each.size != len(sets) or not np.isfinite(each).all():
            raise InputError(f"The statistic {name!r} must give one finite number for a data set.")
    return np.column_stack([each.ravel() for each in values.values()])


def _table(replicated: pd.DataFrame, seen: Floats, chains: int, tails: Floats) -> pd.DataFrame:
    values = replicated.to_numpy()
    larger = checks.exceedances(values, seen)
    sizes = effective_size(larger.reshape(chains, -1, len(seen)))
    lower, upper = np.quantile(values, tails, axis=0)
    columns = {"observed": seen, "mean": values.mean(axis=0), "lower": lower, "upper": upper}
    columns |= {"p_value": larger.mean(axis=0), "error": np.sqrt(larger.var(axis=0) / sizes)}
    return pd.DataFrame(columns, replicated.columns.rename("statistic"))


def _notices(
    table: pd.DataFrame,
    ranks: checks.Ranks,
    draws: int,
    tail: float,
    labels: "pd.Index[Any]",
    leave_one_out: bool,
) -> list[Notice]:
    notices = []
    if len(high := np.flatnonzero(ranks.pareto_k > pareto.k_threshold(draws))):
        # A few such ranks move a coverage by less than its own sampling error.
        text = (
            f"Pareto k is high for {inputs.observation_names(high.tolist(), labels)}. Their true "
            "leave-one-out ranks are probably more extreme."
        )
        notices.append(Notice(text, "pareto-k", doubtful=len(high) ** 2 > len(labels) / 4))
    if len(misfits := table.index[(table["p_value"] - 0.5).abs() > 0.5 - tail]):
        notices.append(
            Notice(f"The model seldom reproduces the data's {quoted(misfits)}.", "misfit")
        )
    if not leave_one_out:
        text = "Without log_lik, each observation helps to predict itself, so coverage looks high."
        notices.append(Notice(text, "in-sample"))
    return notices
