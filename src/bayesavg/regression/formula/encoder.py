"""Turn data into arrays, in the same way for training rows and for new ones."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.errors import InputError, quoted, unknown_name
from bayesavg.regression.formula.algebra import expand
from bayesavg.regression.formula.classes import Classes
from bayesavg.regression.formula.coding import Coding, Shapes, compute_columns
from bayesavg.regression.formula.evaluation import Evaluator, Value
from bayesavg.regression.formula.expressions import Atom, Column, columns_in
from bayesavg.regression.formula.factors import Factor
from bayesavg.regression.formula.functions import Functions
from bayesavg.regression.formula.outcomes import Observed, observe
from bayesavg.regression.formula.parsing import parse_sum
from bayesavg.regression.formula.response import Response
from bayesavg.regression.formula.sample import Sample, select_rows, spec_atom, trials_atom
from bayesavg.regression.formula.strata import Strata
from bayesavg.regression.formula.table import ColumnSpec, Table
from bayesavg.regression.formula.tokens import tokenize
from bayesavg.regression.formula.transforms import State

MAX_CELLS = 4_000_000_000


@dataclass(frozen=True, slots=True)
class Term:
    """Columns that enter a model together. s is a parent of t if s.variables < t.variables."""

    label: str
    variables: frozenset[str]
    columns: tuple[str, ...]
    categorical: bool


@dataclass(frozen=True)
class Rows:
    """Encoded data. The arrays hold the rows that `complete` marks."""

    x: Floats  # the terms' columns, with no intercept, in Fortran order
    y: Floats | None
    weights: Floats | None
    offset: Floats | None  # not subtracted from y
    complete: Bools
    trials: Floats | None = None  # y is then the number of events
    entry: Floats | None = None
    status: Floats | None = None  # 1 for an event at time y, 0 for censoring
    strata: Ints | None = None  # positions in `Encoder.strata`


@dataclass(frozen=True)
class Recipe:
    """All that was learnt in training. Plain data, but for the caller's own functions."""

    response: Response
    classes: Classes | None
    trials: Atom | None
    trials_were_array: bool
    strata: Strata | None
    offsets: tuple[Atom, ...]  # the formula's
    offset_argument: Atom | None
    offset_was_array: bool
    codings: tuple[Coding, ...]
    shapes: Shapes
    states: dict[str, State]
    functions: Functions


@dataclass(frozen=True, eq=False)
class Encoder:
    """A formula with its levels and fitted transforms."""

    formula: str
    response: str
    terms: tuple[Term, ...]
    columns: tuple[str, ...]
    recipe: Recipe = field(repr=False)

    @property
    def classes(self) -> tuple[str, str] | None:
        """The non-event and the event, for a yes/no response or a survival status."""
        return self.recipe.classes.names if self.recipe.classes else None

    @property
    def event(self) -> str | None:
        return self.classes[1] if self.classes else None

    @property
    def strata(self) -> tuple[str, ...] | None:
        """The name of each stratum, such as "sex=f, site=2"."""
        return self.recipe.strata.labels if self.recipe.strata else None

    def find(self, name: str) -> int:
        return find_term(self.terms, name)

    def sources_of(self, term: int) -> set[str]:
        """The data's columns that a term is computed from."""
        atoms = (atom for block in self.recipe.codings[term] for atom, _ in block)
        return {name for atom in atoms for name in columns_in(atom.node)}

    def encode(
        self,
        frame: pd.DataFrame,
        *,
        response: bool = False,
        weights: ColumnSpec | None = None,
        offset: ColumnSpec | None = None,
        trials: ColumnSpec | None = None,
        strata: bool = False,
        skip_unseen: bool = False,
    ) -> Rows:
        """Encode new data. `offset` and `trials` stand in for those arguments in training.

        The response brings its strata with it; `strata` asks for them alone. `skip_unseen` treats a
        level that the fit never saw as missing, for the rows that the fit itself dropped.
        """
        recipe, table = self.recipe, Table(frame)
        offsets = self._offsets(offset, table)
        groups = recipe.strata if strata or response else None
        products = [[atom for block in coding for atom, _ in block] for coding in recipe.codings]
        plain, atoms = split_plain(products, table, recipe.shapes.levels)
        needed = [*atoms, *offsets, *(groups.atoms if groups else ())]
        needed += recipe.response.parts if response else []
        weights_atom = spec_atom(weights, "weights", table)
        counted = self._trials(trials, table, required=response)
        selection = table, plain, needed, weights_atom, counted, recipe.functions
        sample = select_rows(*selection)
        if skip_unseen and len(unseen := self._unseen_rows(atoms, sample)):
            sample = select_rows(*selection, unseen)
        rows = np.flatnonzero(sample.complete)
        evaluator = Evaluator(table, rows, dict(recipe.states), recipe.functions, training=False)
        values = {a.node.key: self._as_trained(a, evaluator) for a in atoms if rows.size}
        observed = (
            observe(recipe.response, recipe.classes, sample, evaluator) if response else Observed()
        )
        return self.assemble(sample, evaluator, values, observed, offsets, groups)

    def assemble(
        self,
        sample: Sample,
        evaluator: Evaluator,
        values: Mapping[str, Value],
        observed: Observed,
        offsets: Sequence[Atom],
        strata: Strata | None,
    ) -> Rows:
        """The last step of both training and `encode`. `values` holds the atoms not plain."""
        parts = [evaluator.numbers(atom, "offset") for atom in offsets]
        return Rows(
            x=self._matrix(sample, values),
            y=observed.y,
            weights=sample.weights,
            offset=np.sum(parts, axis=0) if parts else None,
            complete=sample.complete,
            trials=sample.trials,
            entry=observed.entry,
            status=observed.status,
            strata=strata.codes(evaluator) if strata else None,
        )

    def _matrix(self, sample: Sample, values: Mapping[str, Value]) -> Floats:
        rows = np.flatnonzero(sample.complete)
        if len(rows) * len(self.columns) > MAX_CELLS:
            raise InputError(
                f"{len(rows):,} rows of {len(self.columns):,} columns exceed the limit of "
                f"{MAX_CELLS:,} cells. Use fewer terms, levels or rows."
            )
        x = np.empty((len(rows), len(self.columns)), order="F")
        if not rows.size:
            return x
        plain, destinations, start = set(sample.plain), [], 0
        for term, coding in zip(self.terms, self.recipe.codings, strict=True):
            if len(term.variables) == 1 and getattr(coding[0][0][0].node, "name", None) in plain:
                destinations.append(start)
            else:
                with np.errstate(over="ignore", invalid="ignore"):
                    for j, column in enumerate(compute_columns(coding, values), start):
                        x[:, j] = column
                        if len(term.variables) > 1 and not np.isfinite(column).all():
                            where = sample.table.row(rows[np.argmin(np.isfinite(column))])
                            raise InputError(f"{term.label!r} overflows in {where}. Rescale it.")
            start += len(term.columns)
        sample.copy_plain(x, destinations)
        return x

    def _offsets(self, offset: ColumnSpec | None, table: Table) -> list[Atom]:
        recipe = self.recipe
        if offset is None and recipe.offset_was_array:
            raise InputError("The fit's offset was an array, so new data need offset= as well.")
        if offset is not None and recipe.offset_argument is None:
            raise InputError(
                "The fit had no offset argument, so new data cannot have one. "
                "Any offset() in the formula is computed from the new data."
            )
        argument = spec_atom(offset, "offset", table) or recipe.offset_argument
        return [*recipe.offsets, *([argument] if argument else [])]

    def _trials(self, trials: ColumnSpec | None, table: Table, required: bool) -> Atom | None:
        recipe = self.recipe
        if trials is not None:
            return trials_atom(trials, recipe.response.outcome, table)
        if recipe.trials_were_array and required:
            raise InputError("The fit's trials were an array, so new data need trials= as well.")
        if recipe.trials_were_array or recipe.trials is None:
            return None
        present = all(name in table for name in columns_in(recipe.trials.node))
        return recipe.trials if present or required else None

    def _unseen_rows(self, atoms: Sequence[Atom], sample: Sample) -> Ints:
        recipe, rows = self.recipe, np.flatnonzero(sample.complete)
        evaluator = Evaluator(
            sample.table, rows, dict(recipe.states), recipe.functions, training=False
        )
        is_unseen = np.zeros(len(rows), dtype=bool)
        for atom in (atom for atom in atoms if atom.node.key in recipe.shapes.levels):
            if isinstance(value := evaluator.predictor(atom, factor=True), Factor):
                is_unseen |= value.with_levels(recipe.shapes.levels[atom.node.key]).codes < 0
        return rows[is_unseen]

    def _as_trained(self, atom: Atom, evaluator: Evaluator) -> Value:
        levels = self.recipe.shapes.levels.get(atom.node.key, ())
        value = evaluator.predictor(atom, factor=bool(levels))
        if not isinstance(value, Factor):
            if value[0].size != self.recipe.shapes.widths.get(atom.node.key, 1):
                raise InputError(f"{atom.label!r} has another number of columns than in the fit.")
            return value
        recoded = value.with_levels(levels)
        if (unseen := recoded.codes < 0).any():
            names = Factor(value.codes[unseen], value.levels).used_levels()
            raise InputError(
                f"{atom.label!r} has levels that the fit never saw: {quoted(names)}, first in "
                f"{evaluator.table.row(evaluator.rows[np.argmax(unseen)])}. Recode them as one of "
                f"{quoted(levels)}, or refit on data that include them."
            )
        return recoded


def find_term(terms: Sequence[Term], name: str) -> int:
    """The index of the term that `name` means, however it is spaced, quoted or ordered."""
    name, labels = str(name), [term.label for term in terms]
    if name in labels:
        return labels.index(name)
    variables, loose = _variables_meant(name), _loosely(name)
    found = [i for i, term in enumerate(terms) if term.variables == variables]
    found = found or [i for i, label in enumerate(labels) if _loosely(label) == loose]
    if len(found) > 1:
        raise InputError(f"{name!r} could be any of {quoted(labels[i] for i in found)}.")
    if not found:
        raise unknown_name("term", name, labels)
    return found[0]


def split_plain(
    products: Sequence[Sequence[Atom]], table: Table, factors: Mapping[str, object]
) -> tuple[list[str], list[Atom]]:
    """The numeric columns that are terms as they stand, and the atoms of all other terms."""
    candidates = table.plain_names()
    plain: dict[str, None] = {}
    atoms: dict[str, Atom] = {}
    for product in products:
        node = product[0].node
        is_column = len(product) == 1 and node.key not in factors
        if is_column and isinstance(node, Column) and node.name in candidates:
            plain[node.name] = None
        else:
            atoms.update({atom.node.key: atom for atom in product})
    return list(plain), list(atoms.values())


def _variables_meant(name: str) -> frozenset[str] | None:
    try:
        terms = expand(parse_sum(name, tokenize(name)), ())
    except InputError:
        return None
    return next(iter(terms)) if len(terms) == 1 else None


def _loosely(label: str) -> list[str]:
    return sorted(re.sub(r"[\s`]", "", label).split(":"))
