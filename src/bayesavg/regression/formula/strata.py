"""Strata of a survival model: the combinations of levels that the training rows have."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from bayesavg.core.arrays import Ints
from bayesavg.core.errors import InputError, quoted
from bayesavg.regression.formula.evaluation import Evaluator
from bayesavg.regression.formula.expressions import Atom


class Strata(NamedTuple):
    atoms: tuple[Atom, ...]
    combinations: tuple[tuple[str, ...], ...]  # a level of each atom, by the stratum's code

    @classmethod
    def of(cls, atoms: tuple[Atom, ...], evaluator: Evaluator) -> Self:
        combinations, codes = _cross(atoms, evaluator)
        if len(combinations) == len(codes) > 1:
            raise InputError(
                f"Stratifying by {quoted(atom.label for atom in atoms)} gives every row a stratum "
                "of its own, which leaves no rows to compare. Use coarser strata."
            )
        return cls(atoms, combinations)

    @property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(self._label, self.combinations))

    def codes(self, evaluator: Evaluator) -> Ints:
        if not evaluator.rows.size:
            return np.empty(0, np.int64)
        found, which = _cross(self.atoms, evaluator)
        known = {combination: code for code, combination in enumerate(self.combinations)}
        codes = np.array([known.get(combination, -1) for combination in found], np.int64)[which]
        if (codes < 0).any():
            first = np.argmin(codes)
            raise InputError(
                f"The fit never saw the stratum {self._label(found[which[first]])!r} of "
                f"{evaluator.table.row(evaluator.rows[first])}, so it has no baseline hazard "
                f"for it. Its strata are {quoted(self.labels)}."
            )
        return codes

    def _label(self, combination: Sequence[str]) -> str:
        pairs = zip(self.atoms, combination, strict=True)
        return ", ".join(f"{atom.label}={level}" for atom, level in pairs)


def _cross(atoms: Sequence[Atom], evaluator: Evaluator) -> tuple[tuple[tuple[str, ...], ...], Ints]:
    """The combinations of levels in use, in order, and the one that each row has."""
    factors = [evaluator.factor(atom) for atom in atoms]
    found, which = np.unique(np.stack([f.codes for f in factors], 1), axis=0, return_inverse=True)
    combinations = tuple(
        tuple(factor.levels[code] for factor, code in zip(factors, codes, strict=True))
        for codes in found.tolist()
    )
    return combinations, which.ravel().astype(np.int64)
