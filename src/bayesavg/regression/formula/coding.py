"""Which columns a term has: treatment coding, under the marginality rule."""

import functools
import itertools
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError
from bayesavg.regression.formula.algebra import Product
from bayesavg.regression.formula.evaluation import Value
from bayesavg.regression.formula.expressions import Atom
from bayesavg.regression.formula.factors import Factor

MAX_FACTORS_IN_TERM = 8


class Shapes(NamedTuple):
    """What training found, by atom's key. An atom in neither is one column of numbers."""

    levels: Mapping[str, tuple[str, ...]]  # of factors, the baseline first
    widths: Mapping[str, int]  # of bases


# Atoms to multiply, each with whether it is a factor that omits its baseline.
type Block = tuple[tuple[Atom, bool], ...]
# A term's columns: those of its blocks, side by side.
type Coding = tuple[Block, ...]


def code_terms(terms: Mapping[frozenset[str], Product], shapes: Shapes) -> Iterator[Coding]:
    """Code each term so that it adds just what the intercept and earlier terms do not span.

    A term with factors f and g spans four parts: the contrasts of neither, of f, of g, of both.
    """
    spanned: set[frozenset[str]] = {frozenset()}
    for variables, product in terms.items():
        factors = [atom for atom in product if atom.node.key in shapes.levels]
        if not factors:
            spanned.add(variables)
            yield (tuple([(atom, False) for atom in product]),)
            continue
        if len(factors) > MAX_FACTORS_IN_TERM:
            raise InputError(f"A term may multiply {MAX_FACTORS_IN_TERM} factors at most.")
        blocks: list[Block] = []
        for size in range(len(factors) + 1):
            for chosen in itertools.combinations(factors, size):
                part = tuple((a, a in chosen) for a in product if a in chosen or a not in factors)
                if (keys := frozenset(atom.node.key for atom, _ in part)) not in spanned:
                    spanned.add(keys)
                    _absorb(blocks, part)
        yield tuple(blocks)


def _absorb(blocks: list[Block], new: Block) -> None:
    """Add a block. One with f's contrasts and the same without f make one with all f's levels."""
    for block in blocks:
        extra = [entry for entry in new if entry not in block]
        if len(new) == len(block) + 1 and len(extra) == 1 and extra[0][1]:
            blocks.remove(block)
            _absorb(blocks, tuple((atom, c and (atom, c) != extra[0]) for atom, c in new))
            return
    blocks.append(new)


def count_columns(coding: Coding, shapes: Shapes) -> int:
    return sum(math.prod(len(_names(*entry, shapes)) for entry in block) for block in coding)


def name_columns(coding: Coding, shapes: Shapes) -> tuple[str, ...]:
    return tuple(
        ":".join(reversed(names))  # the first atom varies fastest, as in R
        for block in coding
        for names in itertools.product(*(_names(*entry, shapes) for entry in reversed(block)))
    )


def compute_columns(coding: Coding, values: Mapping[str, Value]) -> Iterator[Floats]:
    """The columns, in the order of `name_columns`."""
    for block in coding:
        choices = [_columns(values[atom.node.key], contrast) for atom, contrast in reversed(block)]
        for columns in itertools.product(*choices):
            yield functools.reduce(np.multiply, columns)


def identify_columns(coding: Coding, shapes: Shapes) -> Iterator[Hashable]:
    """For each column in that order, what it is a product of: the same under any baseline."""
    for block in coding:
        choices = [
            [(atom.node.key, part) for part in _parts(atom, contrast, shapes)]
            for atom, contrast in reversed(block)
        ]
        yield from map(frozenset, itertools.product(*choices))


def _parts(atom: Atom, contrast: bool, shapes: Shapes) -> Sequence[str | int | None]:
    if levels := shapes.levels.get(atom.node.key):
        return levels[contrast:] or [None]
    return range(shapes.widths.get(atom.node.key, 1))


def _names(atom: Atom, contrast: bool, shapes: Shapes) -> list[str]:
    if levels := shapes.levels.get(atom.node.key):
        if contrast:  # a factor of one level keeps a column, of zeros
            return [f"{atom.label}[T.{level}]" for level in levels[1:] or levels]
        return [f"{atom.label}[{level}]" for level in levels]
    if width := shapes.widths.get(atom.node.key):
        return [f"{atom.label}[{number + 1}]" for number in range(width)]
    return [atom.label]


def _columns(value: Value, contrast: bool) -> list[Floats]:
    if isinstance(value, Factor):
        codes = range(1, max(len(value.levels), 2)) if contrast else range(len(value.levels))
        return [value.codes == code for code in codes]
    return list(value.T) if value.ndim == 2 else [value]
