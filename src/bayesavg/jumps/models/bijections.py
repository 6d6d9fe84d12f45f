"""The user's jumps, as checked maps between rows of numbers."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesavg.core.arrays import Bools, Floats
from bayesavg.core.errors import InputError, quoted
from bayesavg.jumps.models.jump import Jump
from bayesavg.marginal.prior import Prior
from bayesavg.marginal.transforms import Stack

_STEP, _CHECKED, _INVERSE_TOLERANCE, _JACOBIAN_TOLERANCE = 1e-5, 100, 1e-6, 1e-3


class Side:
    """One end of a jump. A row holds a model's parameters, and then the auxiliary numbers."""

    def __init__(self, prior: Prior, auxiliary: Any) -> None:
        self.prior, self.size = prior, prior.size
        absent = auxiliary is None or (isinstance(auxiliary, list | tuple) and not auxiliary)
        self.noise = None if absent else Prior(auxiliary)
        self._parts = [prior] if self.noise is None else [prior, self.noise]
        if any(part.discrete for part in self._parts):
            raise InputError("Your own jumps need continuous parameters. Use the automatic ones.")
        self.transform = Stack([part.transform for part in self._parts])

    def padded(self, values: Floats, rng: Generator) -> Floats:
        return np.hstack([values, self.noise.sample(rng, len(values))]) if self.noise else values

    def log_density(self, rows: Floats) -> Floats:
        """The prior times the auxiliary density: zero outside their bounds, and at NaN."""
        pairs = zip(self._parts, self.transform.columns, strict=True)
        logs = np.sum([part.log_density(rows[:, span]) for part, span in pairs], axis=0)
        return np.where(np.isfinite(rows).all(axis=1) & (logs < math.inf), logs, -math.inf)

    def holds(self, rows: Floats) -> Bools:
        return self.log_density(rows) > -math.inf

    def call(self, function: Callable[[Any, Any], Any], rows: Floats) -> list[Any]:
        thetas = self.prior.layout.each(rows[:, : self.size])
        with np.errstate(all="ignore"):
            return list(map(function, thetas, rows[:, self.size :].copy(), strict=True))

    def flatten(self, result: Any, what: str) -> Floats:
        """The row for what a user's function returned."""
        layout, extra = self.prior.layout, self.transform.size - self.size
        is_pair = isinstance(result, tuple) and len(result) == 2
        is_pair = is_pair and (extra > 0 or result[1] is None or np.size(result[1]) == 0)
        theta, noise = result if is_pair else (result, [])
        try:
            parts = (
                [theta[name] for name in layout.names]
                if layout.keyed
                else list(np.atleast_1d(theta))
            )
            row = np.concatenate([*map(np.ravel, parts), np.ravel(noise) if extra else []]).astype(
                float
            )
            sizes_fit = sum(map(np.size, parts)) == self.size and len(row) == self.transform.size
            if sizes_fit and (is_pair or not extra) and isinstance(theta, Mapping) == layout.keyed:
                return row
        except KeyError, IndexError, TypeError, ValueError:
            pass
        wanted = (
            f"a dict of {quoted(layout.names)}" if layout.keyed else f"{self.size} parameter(s)"
        )
        wanted = f"a pair: {wanted}, and {extra} auxiliary number(s)" if extra else wanted
        raise InputError(f"{what} must return {wanted}; got {result!r:.200}.")

    def show(self, row: Floats) -> str:
        noise = f" and the auxiliary {row[self.size :].tolist()}" if self.noise else ""
        return self.prior.layout.show(row[: self.size]) + noise


class Bijection:
    """Side 0 is the jump's source, and side 1 its target."""

    def __init__(self, jump: Jump, source: Prior, target: Prior) -> None:
        self.jump = jump
        self.sides = Side(source, jump.auxiliary), Side(target, jump.reverse_auxiliary)
        before, after = (side.transform.dimension for side in self.sides)
        if before != after:
            raise InputError(
                f"The {jump} takes {before} numbers to {after}, counting auxiliary ones. They "
                "must match: add distributions to auxiliary or to reverse_auxiliary."
            )
        self._steps = np.full(before, _STEP)

    def apply(self, start: int, rows: Floats) -> Floats:
        name, end = ("forward", "backward")[start], self.sides[1 - start]
        results = self.sides[start].call(getattr(self.jump, name), rows)
        flat = [end.flatten(result, f"In the {self.jump}, {name}") for result in results]
        return np.reshape(flat, (len(rows), end.transform.size))

    def log_jacobian(self, rows: Floats) -> Floats:
        """Of the forward map."""
        if self.jump.log_jacobian is None:
            return self._numerical_log_jacobian(rows)
        results = self.sides[0].call(self.jump.log_jacobian, rows)
        try:
            return np.array(results, dtype=float).reshape(len(rows))
        except TypeError, ValueError:
            raise InputError(f"In the {self.jump}, log_jacobian must return one number.") from None

    def check(self, draws: tuple[Floats, Floats], rng: Generator) -> None:
        """Refuse a jump that is wrong at posterior draws. Those also scale the differences."""
        rows = [
            side.padded(own[:_CHECKED], rng) for side, own in zip(self.sides, draws, strict=True)
        ]
        self._steps = _STEP * _spread(self.sides[0].transform.unconstrain(rows[0]))
        (sources, _), (_, more) = (self._round_trip(start, rows[start]) for start in (0, 1))
        if not len(sources := np.vstack([sources, more])):
            raise InputError(
                f"The {self.jump} always lands where a prior or an auxiliary density is zero."
            )
        numerical, given = self._numerical_log_jacobian(sources), self.log_jacobian(sources)
        wrong = ~(np.abs(given - numerical) < _JACOBIAN_TOLERANCE)
        if wrong.mean() > 0.02:  # A difference may straddle a kink.
            first = int(wrong.argmax())
            raise InputError(
                f"The log Jacobian of the {self.jump} is {given[first]:.6g} at "
                f"{self.sides[0].show(sources[first])}, where differences of forward give "
                f"{numerical[first]:.6g}. It must be finite. Correct it, or leave it out."
            )

    def _round_trip(self, start: int, rows: Floats) -> tuple[Floats, Floats]:
        """The rows that can jump, and where they land."""
        tolerance = _INVERSE_TOLERANCE * _spread(rows)
        landed = self.apply(start, rows)
        possible = self.sides[1 - start].holds(landed)
        rows, landed = rows[possible], landed[possible]
        back = self.apply(1 - start, landed)
        wrong = ~np.isclose(back, rows, rtol=1e-10, atol=tolerance).all(axis=1)
        if wrong.any():
            side, first = self.sides[start], int(wrong.argmax())
            order = ("forward then backward", "backward then forward")[start]
            raise InputError(
                f"The {self.jump} does not invert: {order} takes {side.show(rows[first])} to "
                f"{side.show(back[first])}. Each function must undo the other. Return NaN from a "
                "point that the other never reaches."
            )
        return rows, landed

    def _numerical_log_jacobian(self, rows: Floats) -> Floats:
        """Central differences in free coordinates, where no step can cross a bound."""
        before, after = (side.transform for side in self.sides)
        free, d = before.unconstrain(rows), before.dimension
        steps = np.maximum(self._steps, 1e-10 * np.abs(free))
        shifts = np.array([1, -1])[:, None, None, None] * steps[:, None] * np.eye(d)
        with np.errstate(all="ignore"):
            moved = self.apply(0, before.constrain((free[:, None] + shifts).reshape(-1, d))[0])
            up, down = after.unconstrain(moved).reshape(2, -1, d, d)
            inner = np.linalg.slogdet(up - down)[1] - np.log(2 * steps).sum(axis=1)
            middle = (up + down).mean(axis=1) / 2
            return np.asarray(inner + after.constrain(middle)[1] - before.constrain(free)[1])


def _spread(rows: Floats) -> Floats:
    """By column, and robust to heavy tails."""
    return np.asarray(np.diff(np.quantile(rows, [0.1, 0.9], axis=0), axis=0)[0])
