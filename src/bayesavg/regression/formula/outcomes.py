"""Read the response as the kind of outcome that the family models."""

from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError
from bayesavg.regression.formula.classes import Classes, response_classes, status_classes
from bayesavg.regression.formula.evaluation import Evaluator
from bayesavg.regression.formula.expressions import Atom, as_operand
from bayesavg.regression.formula.ranges import read_counts, read_positive, refuse
from bayesavg.regression.formula.response import Response
from bayesavg.regression.formula.sample import Sample


class Observed(NamedTuple):
    y: Floats | None = None
    entry: Floats | None = None
    status: Floats | None = None


def find_classes(response: Response, sample: Sample, evaluator: Evaluator) -> Classes | None:
    if response.status:
        return status_classes(response.status, evaluator)
    if response.outcome == "binary" and sample.trials is None:
        return response_classes(response.value, evaluator)
    return None


def observe(
    response: Response, classes: Classes | None, sample: Sample, evaluator: Evaluator
) -> Observed:
    """The outcome in training rows or new ones, with each value checked."""
    atom = response.value
    if response.status and classes:
        status = classes.indicator(response.status, evaluator, "status")
        return _survival(atom, response.entry, evaluator)._replace(status=status)
    if sample.trials is not None:
        return Observed(_events(atom, sample, evaluator))
    if classes:
        return Observed(classes.indicator(atom, evaluator, "response"))
    if response.outcome == "count":
        remedy = "For a rate, give the count as the response and add offset(log(exposure))."
        return Observed(read_counts(atom, evaluator, "response", remedy))
    if response.outcome == "positive":
        return Observed(read_positive(atom, evaluator, "response"))
    return Observed(evaluator.numbers(atom, "response"))


def check_informative(response: Response, observed: Observed, trials: Floats | None) -> None:
    """Training rows need some variation. New rows do not."""
    y, what = observed.y, f"The response {response.value.label!r}"
    assert y is not None
    if response.status and observed.status is not None and not observed.status.any():
        problem = f"The status {response.status.label!r} shows no events"
    elif response.outcome in ("real", "positive") and y.min() == y.max():
        problem = f"{what} is constant ({y[0]:g})"
    elif response.outcome in ("count", "binary") and not y.any():
        problem = f"{what} is always 0"
    elif trials is not None and np.array_equal(y, trials):
        problem = f"{what} always equals the number of trials"
    else:
        return
    raise InputError(f"{problem} in the {len(y):,} row(s) used, so there is nothing to explain.")


def _survival(time: Atom, entry: Atom | None, evaluator: Evaluator) -> Observed:
    if entry is None:
        return Observed(read_positive(time, evaluator, "survival time"))
    stop, start = evaluator.numbers(time, "survival time"), evaluator.numbers(entry, "entry time")
    refuse(start >= stop, start, entry, evaluator, f"Entry must come before {time.label!r}")
    return Observed(stop, start)


def _events(atom: Atom, sample: Sample, evaluator: Evaluator) -> Floats:
    assert sample.trials is not None
    remedy = f"If it is a proportion of n trials, write I(np.rint({as_operand(atom)} * n))."
    events = read_counts(atom, evaluator, "number of events", remedy)
    rule = "Events cannot outnumber trials"
    refuse(events > sample.trials, events, atom, evaluator, rule)
    # Dropping a row that has events but no trials would hide a mistake in the data.
    dropped = Evaluator(sample.table, sample.untried, {}, evaluator.own_functions, training=True)
    unaccounted = dropped.numbers(atom, "number of events")
    refuse(unaccounted != 0, unaccounted, atom, dropped, "A row with no trials has no events")
    return events
