"""What a formula and the arguments ask of the data. Only the columns' names are needed."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from bayesavg.core.checks import one_of
from bayesavg.core.errors import InputError
from bayesavg.regression.formula.algebra import Product
from bayesavg.regression.formula.classes import Classes
from bayesavg.regression.formula.coding import Shapes
from bayesavg.regression.formula.encoder import Encoder, Recipe, split_plain
from bayesavg.regression.formula.expressions import Atom, Call, columns_in, walk
from bayesavg.regression.formula.functions import Functions, check_own_functions
from bayesavg.regression.formula.models import Models, read_models
from bayesavg.regression.formula.parsing import formula_texts
from bayesavg.regression.formula.response import OUTCOMES
from bayesavg.regression.formula.sample import Sample, select_rows, spec_atom, trials_atom
from bayesavg.regression.formula.strata import Strata
from bayesavg.regression.formula.table import ColumnSpec, Table
from bayesavg.regression.formula.terms import unite_terms
from bayesavg.regression.formula.tokens import quote_name
from bayesavg.regression.formula.transforms import State


class Plan(NamedTuple):
    formula: str | Sequence[str]
    models: Models
    weights: Atom | None
    offset: Atom | None
    trials: Atom | None
    offset_was_array: bool
    trials_were_array: bool
    functions: Functions

    @classmethod
    def of(
        cls,
        formula: str | Sequence[str],
        table: Table,
        *,
        outcome: str = "real",
        trials: ColumnSpec | None = None,
        weights: ColumnSpec | None = None,
        offset: ColumnSpec | None = None,
        extra_terms: Sequence[str] = (),
        functions: Functions | None = None,
    ) -> Self:
        """`outcome` is one of `OUTCOMES`. `extra_terms` join each formula that lacks them."""
        texts, functions = formula_texts(formula), dict(functions or {})
        extra_terms = [extra_terms] if isinstance(extra_terms, str) else extra_terms
        check_own_functions(functions)
        counted = trials_atom(trials, one_of("outcome", outcome, OUTCOMES), table)
        weights_atom = spec_atom(weights, "weights", table)
        offset_atom = spec_atom(offset, "offset", table)
        reserved = _columns_of(weights, weights_atom, table) | _columns_of(
            offset, offset_atom, table
        )
        reserved |= _columns_of(trials, counted, table)
        with suggesting_backticks([*texts, *extra_terms], table):
            models = read_models(texts, extra_terms, table, reserved, outcome)
        response = models.response
        if counted and response.trials:
            raise InputError(
                f"{response.written.label!r} already gives the trials. Remove trials=."
            )
        return cls(
            formula,
            models,
            weights_atom,
            offset_atom,
            counted or response.trials,
            offset_was_array=not isinstance(offset, str | None),
            trials_were_array=np.iterable(trials) and not isinstance(trials, str),
            functions=functions,
        )

    @property
    def offsets(self) -> list[Atom]:
        return [*self.models.offsets, *filter(None, [self.offset])]

    @property
    def products(self) -> list[Product]:
        return [product for terms in self.models.terms for product in terms.values()]

    def needed(self, predictors: Iterable[Atom]) -> list[Atom]:
        """These, and all else that a row must have."""
        counts = filter(None, [self.weights, self.trials])
        return [
            *self.models.response.parts,
            *predictors,
            *self.offsets,
            *self.models.strata,
            *counts,
        ]

    def select(self, table: Table) -> tuple[Sample, list[Atom]]:
        """The rows to use, and the predictors that are not plain columns of numbers."""
        plain, atoms = split_plain(self.products, table, {})
        needed = self.needed(atoms)
        return select_rows(table, plain, needed, self.weights, self.trials, self.functions), atoms

    def encoder(
        self,
        shapes: Shapes,
        states: dict[str, State],
        classes: Classes | None = None,
        strata: Strata | None = None,
    ) -> tuple[Encoder, tuple[tuple[int, ...], ...] | None]:
        """From what the rows showed. For a list of formulas, also the terms of each."""
        terms, codings, listed = unite_terms(self.models.terms, shapes)
        recipe = Recipe(
            response=self.models.response,
            classes=classes,
            trials=self.trials,
            trials_were_array=self.trials_were_array,
            strata=strata,
            offsets=self.models.offsets,
            offset_argument=self.offset,
            offset_was_array=self.offset_was_array,
            codings=codings,
            shapes=shapes,
            states=states,
            functions=self.functions,
        )
        columns = tuple([column for term in terms for column in term.columns])
        text, response = "; ".join(formula_texts(self.formula)), recipe.response.written.label
        encoder = Encoder(text, response, terms, columns, recipe)
        return encoder, None if isinstance(self.formula, str) else listed


def calls_in(atoms: Iterable[Atom]) -> Iterator[Call]:
    return (node for atom in atoms for node in walk(atom.node) if isinstance(node, Call))


def sources_of(atoms: Iterable[Atom]) -> frozenset[str]:
    return frozenset(name for atom in atoms for name in columns_in(atom.node))


def _columns_of(spec: ColumnSpec | None, atom: Atom | None, table: Table) -> set[str]:
    """The columns behind an argument. `weights=data["w"]` counts as `weights="w"` does."""
    names = set(columns_in(atom.node)) if atom else set()
    if isinstance(spec, pd.Series) and (name := str(spec.name)) in table:
        names |= {name} if spec.equals(table.series(name)) else set()
    return names


@contextmanager
def suggesting_backticks(texts: Sequence[str], table: Table) -> Iterator[None]:
    """Many errors come from a name such as `net gain` typed bare, which only the data reveal."""
    try:
        yield
    except InputError as error:
        bare = re.sub(r"`[^`]*`", "", "\n".join(text for text in texts if text not in table))
        odd = [n for n in table.names if n.strip(" .") and quote_name(n) != n and n in bare]
        if not odd:
            raise
        name = max(odd, key=len)
        raise InputError(f"{error} Write the column {name!r} as {quote_name(name)}.") from None
