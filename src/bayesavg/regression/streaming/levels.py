"""Factors whose rows come in chunks: their levels, and whether they are factors by accident."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from bayesavg.core.errors import Notice
from bayesavg.core.passes import NotStreamableError
from bayesavg.regression.families.gaussian import DENSE_COLUMNS
from bayesavg.regression.formula.design import check_not_identifier
from bayesavg.regression.formula.evaluation import Evaluator, Value, column_behind
from bayesavg.regression.formula.expressions import Atom, Call, Node
from bayesavg.regression.formula.factors import Factor
from bayesavg.regression.formula.table import Table
from bayesavg.regression.formula.transforms import State


class Chunk(Table):
    """Some of a file's rows. `first_words` is shared by all, and by later passes."""

    def __init__(self, frame: pd.DataFrame, first_words: dict[str, Table]) -> None:
        super().__init__(frame)
        self._first_words = first_words
        for name, dtype in zip(self.names, frame.dtypes.tolist(), strict=True):
            is_text = isinstance(dtype, pd.StringDtype)
            if is_text and name not in first_words and frame[name].notna().any():
                first_words[name] = Chunk(frame[[name]].drop_duplicates(), {name: self})

    def row(self, position: int) -> str:
        return f"row {self.frame.index[position] + 1:,} (counting from 1)"

    def check_not_spoilt(self, name: str) -> None:
        """No chunk can tell, so `Levels` does."""

    def why_not_numbers(self, name: str) -> str:
        """Other chunks of a column that one word makes text hold only numbers."""
        return Table.why_not_numbers(self._first_words.get(name, self), name)


class Levels:
    """Keeps a row for each level. Those rows then order the levels, as all the rows would."""

    def __init__(self, atoms: Sequence[Atom]) -> None:
        self._atoms = atoms
        self._bare = dict.fromkeys(filter(None, (column_behind(atom.node) for atom in atoms)))
        self._ordering = {_column_ordering(atom.node) for atom in atoms}
        self._seen: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self._witnesses: list[pd.DataFrame] = []
        self._categories: defaultdict[str, dict[object, None]] = defaultdict(dict)
        self._counts: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def count(self, chunk: Chunk) -> None:
        """For every chunk, even one whose rows are all dropped."""
        for name, dtype in zip(chunk.names, chunk.frame.dtypes.tolist(), strict=True):
            if isinstance(dtype, pd.CategoricalDtype) and name in self._ordering:
                self._categories[name].update(dict.fromkeys(dtype.categories.tolist()))
            elif dtype.kind == "O" and name in self._bare and (words := chunk.words(name)):
                self._count_words(name, words, chunk)

    def add(self, evaluator: Evaluator, values: Mapping[str, Value]) -> None:
        firsts: set[int] = set()
        for atom in self._atoms:
            if isinstance(factor := values[atom.node.key], Factor):
                seen, counts = self._seen[atom.node.key], factor.counts()
                if len(factor.levels) > DENSE_COLUMNS:
                    check_not_identifier(atom, factor.levels, counts)
                    raise NotStreamableError(
                        f"{atom.label!r} has over {DENSE_COLUMNS:,} levels. Merge some"
                    )
                if new := [code for code, each in enumerate(factor.levels) if each not in seen]:
                    firsts.update(np.unique(factor.codes, return_index=True)[1][new].tolist())
                seen.update(dict(zip(factor.levels, counts.tolist(), strict=True)))
        if firsts:
            self._witnesses.append(evaluator.table.frame.iloc[evaluator.rows[sorted(firsts)]])

    def ordered(
        self, first_words: dict[str, Table], states: dict[str, State]
    ) -> tuple[dict[str, tuple[str, ...]], tuple[Notice, ...]]:
        """Each factor's levels, and the notices on them."""
        if not self._witnesses:
            return {}, ()
        frame = pd.concat(self._witnesses)
        for name, categories in self._categories.items():
            frame[name] = pd.Categorical(frame[name].astype(object), list(categories))
        chunk = Chunk(frame, first_words)
        for name in self._counts:
            self._check_not_spoilt(name, chunk)
        evaluator = Evaluator(chunk, np.arange(len(frame)), states, {}, training=True)
        levels: dict[str, tuple[str, ...]] = {}
        notices: tuple[Notice, ...] = ()
        for atom in (atom for atom in self._atoms if atom.node.key in self._seen):
            factor, seen = evaluator.predictor(atom), self._seen[atom.node.key]
            if not isinstance(factor, Factor) or set(factor.levels) != seen.keys():
                raise NotStreamableError(f"the levels of {atom.label!r} change type between rows")
            check_not_identifier(atom, factor.levels, np.array(list(seen.values())))
            levels[atom.node.key] = factor.levels
            notices += factor.look_alike_notices(atom.label)
        return levels, notices

    def _count_words(self, name: str, words: Factor, chunk: Chunk) -> None:
        """Until there are too many for a factor, when they are judged at once."""
        if len(counts := self._counts[name]) <= DENSE_COLUMNS:
            counts.update(dict(zip(words.levels, words.counts().tolist(), strict=True)))
            if len(counts) > DENSE_COLUMNS:
                self._check_not_spoilt(name, chunk)

    def _check_not_spoilt(self, name: str, chunk: Chunk) -> None:
        counts = self._counts[name]
        factor = Factor(np.arange(len(counts)), tuple(counts))
        if factor.is_spoilt_numbers(np.array(list(counts.values()))):
            raise chunk.spoilt(name)


def _column_ordering(node: Node) -> str | None:
    """The column whose categories, if it has any, give the order of this factor's levels."""
    while isinstance(node, Call) and node.function in ("C", "I") and node.arguments:
        node = node.arguments[0]
    return column_behind(node)
