"""Split the left-hand side into the parts that the kind of outcome needs. No data are needed."""

from typing import NamedTuple

from bayesavg.core.errors import InputError
from bayesavg.regression.formula.expressions import Atom, arguments_of, calls, sum_atom

OUTCOMES = ("real", "binary", "count", "positive", "survival")

_SURV_FORMS = "Surv(time, status) or, with delayed entry, Surv(entry, time, status)"


class Response(NamedTuple):
    outcome: str
    written: Atom  # the whole left-hand side
    value: Atom  # what y holds
    entry: Atom | None = None
    status: Atom | None = None
    failures: Atom | None = None

    @property
    def parts(self) -> list[Atom]:
        return [atom for atom in (self.value, self.entry, self.status) if atom]

    @property
    def explained(self) -> list[Atom]:
        """What cannot also be a predictor. The entry can: it is known at the start."""
        return [atom for atom in (self.value, self.status, self.failures) if atom]

    @property
    def trials(self) -> Atom | None:
        return sum_atom(self.value, self.failures) if self.failures else None


def split_response(written: Atom, outcome: str) -> Response:
    if calls(written, "Surv"):
        if outcome != "survival":
            raise InputError(f'{written.label!r} is a survival response. Use family="cox".')
        return _survival(written)
    if outcome == "survival":
        raise InputError(f"A Cox model's response is {_SURV_FORMS}; got {written.label!r}.")
    if not calls(written, "cbind"):
        return Response(outcome, written, written)
    counts, options = arguments_of(written)
    if outcome != "binary" or len(counts) != 2 or options:
        raise InputError(
            f"Cannot use {written.label!r} as the response. cbind() is for "
            'cbind(events, failures), with family="binomial".'
        )
    return Response(outcome, written, counts[0], failures=counts[1])


def _survival(written: Atom) -> Response:
    """Arguments are matched as in R's Surv(time, time2, event): by name, and then in order."""
    positional, named = arguments_of(written)
    slots = ("time", "time2", "event")
    free = [slot for slot in slots if slot not in named]
    given = named | dict(zip(free, positional, strict=False))
    fits = len(positional) <= len(free) and set(given) <= set(slots)
    if not (fits and "time" in given and len(given) > 1):
        raise InputError(f"Cannot read {written.label!r}. Write {_SURV_FORMS}.")
    *entry, time, status = (given[slot] for slot in slots if slot in given)
    return Response("survival", written, time, entry[0] if entry else None, status)
