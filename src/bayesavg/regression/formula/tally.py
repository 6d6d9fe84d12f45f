"""How many rows were dropped, and why."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.regression.formula.expressions import Atom, columns_in
from bayesavg.regression.formula.plan import calls_in
from bayesavg.regression.formula.sample import Sample


@dataclass
class Tally:
    total: int = 0
    dropped: int = 0
    untried: int = 0
    used: int = 0
    gaps: Counter[str] = field(default_factory=Counter)
    has_lags: bool = False

    def add(self, sample: Sample, atoms: Sequence[Atom]) -> None:
        """`atoms` are all that was read besides the sample's plain columns."""
        table, dropped = sample.table, int(sample.missing.sum())
        self.total += table.length
        self.dropped += dropped
        self.untried += len(sample.untried)
        self.used += int(sample.complete.sum())
        if dropped:
            blocks = table.blocks(sample.plain)
            counts = [count for block in blocks for count in np.isnan(block).sum(axis=0).tolist()]
            gaps = dict(zip(sample.plain, counts, strict=True))
            for name in dict.fromkeys(name for atom in atoms for name in columns_in(atom.node)):
                gaps[name] = int(table.missing(name).sum())
            self.gaps.update(gaps)
            self.has_lags = any(call.function == "lag" for call in calls_in(atoms))

    def notices(self) -> tuple[Notice, ...]:
        """Raises if no rows are left."""
        total, dropped, used, untried = self.total, self.dropped, self.used, self.untried
        if not total:
            raise InputError("The data have no rows.")
        if dropped == total:
            raise InputError(f"No rows are left: all {total:,} have {self._describe_gaps()}.")
        if not used:
            cause = "zero trials" if untried else "zero weight"
            raise InputError(f"No rows are left: every complete row has {cause}.")
        notices = []
        if dropped:
            text = f"Dropped {dropped:,} of {total:,} rows for {self._describe_gaps()}"
            notices.append(Notice(f"{text}; {used:,} are used.", "rows-dropped"))
        for what, count in (("weight", total - dropped - used - untried), ("trials", untried)):
            if count:
                text = f"Dropped {count:,} of {total:,} rows for zero {what}; {used:,} are used."
                notices.append(Notice(text, f"zero-{what}"))
        return tuple(notices)

    def _describe_gaps(self, most: int = 5) -> str:
        if empty := [name for name, count in self.gaps.items() if count == self.total]:
            return f"missing values, because these columns are empty: {quoted(empty)}"
        causes = [f"{count:,} in {name!r}" for name, count in (+self.gaps).most_common()]
        if len(causes) > most:
            causes[most:] = [f"some in {len(causes) - most:,} more columns"]
        if self.has_lags:
            causes.append("those that lag() makes")
        return f"missing values ({', '.join(causes)})"
