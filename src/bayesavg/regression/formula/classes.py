"""Two-valued columns, such as a yes/no response or a survival status: which value is the event."""

from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.regression.formula.evaluation import Evaluator
from bayesavg.regression.formula.expressions import Atom, as_operand
from bayesavg.regression.formula.factors import Factor


class Classes(NamedTuple):
    names: tuple[str, str]  # the non-event, then the event
    numbers: tuple[int, int] | None  # their values, unless they are a factor's levels

    def indicator(self, atom: Atom, evaluator: Evaluator, role: str) -> Floats:
        """1 for the event and 0 for the other class."""
        if not evaluator.rows.size:
            return np.empty(0)
        if self.numbers is None:
            codes = evaluator.factor(atom).with_levels(self.names).codes.astype(np.float64)
        else:
            codes = evaluator.numbers(atom, role) - self.numbers[0]
        if (unseen := (codes != 0) & (codes != 1)).any():
            first = np.argmax(unseen)
            raise InputError(
                f"The {role} {atom.label!r} is {evaluator.factor(atom).text()[first]!r} in "
                f"{evaluator.table.row(evaluator.rows[first])}, but the fit's classes are "
                f"{quoted(self.names)}. Code it as the fit's data were coded."
            )
        return codes

    def notices(self, atom: Atom) -> tuple[Notice, ...]:
        if self.numbers != (1, 2):
            return ()
        text = (
            f"{atom.label!r} is coded 1/2, so 2 is taken as the event. "
            f"If 1 is the event, write {as_operand(atom)} == 1."
        )
        return (Notice(text, "event-coding"),)


def response_classes(atom: Atom, evaluator: Evaluator) -> Classes:
    value, levels = evaluator.predictor(atom), evaluator.factor(atom).used_levels()
    if len(levels) == 1:
        raise InputError(
            f"The response {atom.label!r} has a single class ({levels[0]!r}) in the "
            f"{len(evaluator.rows):,} row(s) used, so there is nothing to explain."
        )
    if isinstance(value, Factor):
        if len(levels) == 2:
            return Classes((levels[0], levels[1]), None)
    elif classes := _coded_classes(evaluator.numbers(atom, "response"), levels):
        return classes
    remedy = f"Say which is the event, as in I({_comparison(atom, value, levels)})."
    if not isinstance(value, Factor):
        remedy += (
            " For proportions, give the number of events as the response, and trials=."
            if value.min() >= 0 and value.max() <= 1
            else " If it counts events, give trials=."
        )
    raise InputError(
        f"The response {atom.label!r} must have two classes: 0/1, 1/2, booleans or two levels "
        f"of text. It has the {len(levels):,} values {quoted(levels, 5)}. {remedy}"
    )


def status_classes(atom: Atom, evaluator: Evaluator) -> Classes:
    """Text is refused, since sorted order says nothing about which level is the censoring."""
    value, levels = evaluator.predictor(atom), evaluator.factor(atom).used_levels()
    if not isinstance(value, Factor) and (
        classes := _coded_classes(evaluator.numbers(atom, "status"), levels)
    ):
        return classes
    raise InputError(
        f"The status {atom.label!r} must be boolean, or numbers coded 0/1 or 1/2, but it has the "
        f"values {quoted(levels, 5)}. Say which is the event inside Surv(), as in "
        f"{_comparison(atom, value, levels)}; all others then count as censored."
    )


def _coded_classes(values: Floats, levels: list[str]) -> Classes | None:
    if set(levels) <= {"False", "True"}:
        return Classes(("False", "True"), (0, 1))
    for low, high in ((0, 1), (1, 2)):
        if np.isin(values, (low, high)).all():
            return Classes((str(low), str(high)), (low, high))
    return None


def _comparison(atom: Atom, value: Floats | Factor, levels: list[str]) -> str:
    level = f'"{levels[-1]}"' if isinstance(value, Factor) else levels[-1]
    return f"{as_operand(atom)} == {level}"
