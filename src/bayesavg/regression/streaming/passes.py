"""One pass over the rows gives a linear fit's design. center, scale and poly take one before it."""

from collections.abc import Generator, Hashable
from contextlib import closing, suppress

import numpy as np
import pandas as pd

from bayesavg.core.passes import NotStreamableError, Passes, StartAgainError
from bayesavg.regression.formula import Design, Rows, transforms
from bayesavg.regression.formula.coding import Shapes, code_terms
from bayesavg.regression.formula.design import Streamed, shapes_of
from bayesavg.regression.formula.evaluation import Evaluator
from bayesavg.regression.formula.expressions import Atom, Call, Constant, children
from bayesavg.regression.formula.functions import FITTED
from bayesavg.regression.formula.plan import Plan, calls_in, sources_of
from bayesavg.regression.formula.sample import Sample
from bayesavg.regression.formula.table import Table
from bayesavg.regression.formula.tally import Tally
from bayesavg.regression.streaming.levels import Chunk, Levels
from bayesavg.regression.streaming.products import Products, check_width

FIRST_DROPPED = 25


def what_is_read(plan: Plan) -> Hashable:
    """Plans that agree in this can share one reading of the rows."""
    groups = [plan.needed([]), plan.offsets, *plan.products]
    counts = [len(terms) for terms in plan.models.terms]
    return *counts, *(tuple(atom.node.key for atom in group) for group in groups)


def design_of(plan: Plan, streamed: Streamed) -> Design:
    encoder, listed = plan.encoder(streamed.shapes, streamed.states)
    none = np.empty(0)
    weights, offset = (none if each else None for each in (plan.weights, plan.offsets))
    rows = Rows(np.empty((0, 0)), none, weights, offset, np.empty(0, dtype=bool))
    sources = sources_of(plan.needed(_predictors(plan)))
    return Design(encoder, rows, streamed.notices, listed, sources, frozenset(), streamed)


def stream(plan: Plan, header: Table, passes: Passes) -> Streamed:
    for name in sorted(sources_of(plan.needed(_predictors(plan)))):
        header.series(name)  # Chunks cannot show that a name is misspelt, or repeated.
    first_words: dict[str, Table] = {}
    while True:
        with suppress(StartAgainError):
            return _Reading(plan, passes, first_words).run()


class _Reading:
    def __init__(self, plan: Plan, passes: Passes, first_words: dict[str, Table]) -> None:
        self._plan, self._passes, self._first_words = plan, passes, first_words
        self._predictors = _predictors(plan)
        self._needed = plan.needed(self._predictors)
        self._states: dict[str, transforms.State] = {}

    def run(self) -> Streamed:
        check_width(
            len({frozenset(atom.node.key for atom in each) for each in self._plan.products})
        )
        if fitted := self._fitted_transforms():
            self._fit_transforms(fitted)
        plan, tally, levels, products = self._plan, Tally(), Levels(self._predictors), Products()
        dropped, shapes = [], Shapes({}, {})
        with closing(self._chunks()) as chunks:
            for chunk, sample, atoms, evaluator in chunks:
                if room := max(FIRST_DROPPED - (tally.total - tally.used), 0):
                    dropped.append(chunk.frame.iloc[np.flatnonzero(~sample.complete)[:room]].isna())
                tally.add(sample, plan.needed(atoms))
                levels.count(chunk)
                if evaluator.rows.size:
                    shapes = self._encode(sample, evaluator, levels, products)
        notices = tally.notices()
        ordered, on_levels = levels.ordered(self._first_words, self._states)
        shapes = Shapes(ordered, shapes.widths)
        encoder, _ = plan.encoder(shapes, self._states)
        check_width(len(encoder.columns))
        if tally.used <= len(encoder.columns) + 1:
            raise NotStreamableError("there are no more complete rows than columns")
        counts = notices + on_levels, tally.total, tally.used, pd.concat(dropped)
        found = products.of_columns(encoder.recipe.codings, shapes)
        return Streamed(shapes, self._states, *counts, *found)

    def _chunks(self) -> Generator[tuple[Chunk, Sample, list[Atom], Evaluator]]:
        with closing(self._passes(sources_of(self._needed))) as frames:
            for frame in frames:
                chunk = Chunk(frame, self._first_words)
                sample, atoms = self._plan.select(chunk)
                rows = np.flatnonzero(sample.complete)
                yield chunk, sample, atoms, Evaluator(chunk, rows, self._states, {}, training=False)

    def _encode(
        self, sample: Sample, evaluator: Evaluator, levels: Levels, products: Products
    ) -> Shapes:
        plan = self._plan
        values = {atom.node.key: evaluator.predictor(atom) for atom in self._predictors}
        levels.add(evaluator, values)
        y = evaluator.numbers(plan.models.response.value, "response")
        y -= sum(evaluator.numbers(atom, "offset") for atom in plan.offsets)
        shapes = shapes_of(values)
        codings = [coding for terms in plan.models.terms for coding in code_terms(terms, shapes)]
        products.add(list(dict.fromkeys(codings)), shapes, values, y, sample.weights)
        return shapes

    def _fitted_transforms(self) -> dict[Call, Atom]:
        """Each with its argument. A function whose values could depend on the chunks is refused."""
        fitted = {}
        for atom in self._needed:
            for call in calls_in([atom]):
                name = call.function
                if name in ("lag", "bs", "cr", *self._plan.functions):
                    raise NotStreamableError(
                        f"{name}() needs every row at once. Store its values in the file"
                    )
                if name in FITTED and call.arguments:
                    fitted[call] = argument = Atom(atom.label, call.arguments[0])
                    is_nested = any(each.function in FITTED for each in calls_in([argument]))
                    if is_nested or atom == self._plan.weights:
                        raise NotStreamableError(
                            f"{atom.label!r} needs every row at once. Simplify it"
                        )
        return fitted

    def _fit_transforms(self, fitted: dict[Call, Atom]) -> None:
        with closing(self._chunks()) as chunks:
            for *_, evaluator in chunks:
                for call, argument in fitted.items() if evaluator.rows.size else ():
                    x = evaluator.predictor(argument, factor=False)
                    if not isinstance(x, np.ndarray) or x.ndim != 1:
                        raise NotStreamableError(f"{argument.label!r} needs one number a row")
                    transforms.condense(evaluator.state_of(call, 0), x, _degree(call))


def _predictors(plan: Plan) -> list[Atom]:
    return list({atom.node.key: atom for product in plan.products for atom in product}.values())


def _degree(call: Call) -> int:
    """No less than that of the polynomials which the transform fits."""
    given = [each.value if isinstance(each, Constant) else None for each in children(call)[1:]]
    most = transforms.MAX_DEGREE
    degrees = [each if isinstance(each, int | float) and each < most else most for each in given]
    return int(max([1, *degrees])) if call.function == "poly" else 1
