"""Posterior draws, joined to the density that they follow."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.autocorrelation import effective_size, r_hat
from bayesavg.core.errors import InputError, Notice
from bayesavg.marginal.calls import Caller
from bayesavg.marginal.estimate import not_converged

_HELD_OUT = 0.25
_LEAST_HELD_OUT = 256
_ENOUGH_TO_FIT, _LEAST_EFFECTIVE = 50_000, 30
_COLUMNS_JUDGED = 8
_GOOD_R_HAT, _MOST_R_HAT = 1.05, 1.2


@dataclass
class Drawn:
    """`caller(values)`, plus the logs that `decode` returns with them, is the free log density."""

    free: Floats
    """The draws in free coordinates: (chain, draw, coordinate)."""
    decode: Callable[[Floats], tuple[Floats, Floats]]
    caller: Caller
    describe: Callable[[int], str]
    """One draw, counted across the chains, for a message."""
    seen: Floats = field(init=False)
    """What `caller` gave at each draw, and NaN where it was not asked."""

    def __post_init__(self) -> None:
        chains, length, _ = self.free.shape
        self.seen = np.full(chains * length, math.nan)

    def log_density(self, free: Floats) -> Floats:
        values, logs = self.decode(free)
        possible = logs > -math.inf
        logs[possible] += self.caller(values[possible])
        return logs

    def rows(self, draws: Ints) -> Floats:
        return self.free.reshape(-1, self.free.shape[-1])[draws.ravel()]

    def at_draws(self, draws: Ints) -> Floats:
        """The log density of some draws, counted across the chains."""
        values, logs = self.decode(self.rows(draws))
        is_new = np.isnan(self.seen[draws.ravel()])
        self.seen[draws.ravel()[is_new]] = self.caller(values[is_new])
        if not (possible := np.isfinite(logs := logs + self.seen[draws.ravel()])).all():
            raise InputError(
                f"The density is zero at the draw {self.describe(draws.ravel()[~possible][0])}, so "
                "the draws cannot come from it. Check that both are of the same model, with the "
                "parameters in the same order."
            )
        return np.asarray(logs.reshape(draws.shape))

    def split(self, most: int) -> "Split":
        """The start of each chain fits a proposal. The rest, thinned to `most` draws, tests it."""
        chains, length, dimension = self.free.shape
        cut, every = length - round(length * _HELD_OUT), np.arange(chains * length)
        judged = self.free[:, :cut, :: math.ceil(dimension / _COLUMNS_JUDGED)]
        share = min(float(np.median(effective_size(judged))) / (chains * cut), 1.0)
        # Close neighbours in a slow chain would repeat each other, and waste calls.
        worthwhile = max(8 * share * chains * (length - cut), _LEAST_HELD_OUT)
        count = max(int(min(most, worthwhile)) // chains, 1)
        kept = np.linspace(length - 1, cut, min(count, length - cut)).round().astype(int)[::-1]
        stride = math.ceil(chains * cut / max(_ENOUGH_TO_FIT, 100 * dimension))
        training = self.free[:, :cut:stride].reshape(-1, dimension)
        size = min(max(share * chains * cut, _LEAST_EFFECTIVE), len(training))
        return Split(
            training,
            size,
            every.reshape(chains, length)[:: math.ceil(chains / most), kept],
            share * chains * (length - cut),
        )


@dataclass(frozen=True)
class Split:
    training: Floats
    effective_size: float
    """Of the training draws."""
    held_out: Ints
    """(chain, draw), counted across the chains."""
    held_out_size: float
    """The effective size of the draws that those were thinned from."""


def with_copies_together(draws: Floats, rng: Generator) -> Ints:
    """An order, (chain, draw), for the draws counted across the chains. Usually it is their own.

    Resampling scatters copies of a point, which would both fit the proposal and test it. Side by
    side, they are like a chain that sometimes stays put.
    """
    chains, length, dimension = draws.shape
    marks = (draws * rng.standard_normal(dimension)).sum(axis=-1).ravel()
    distinct, runs = len(np.unique(marks)), 1 + np.count_nonzero(np.diff(marks))
    if dimension == 1 or runs < 1.02 * distinct:  # A single number may repeat by rounding alone.
        return np.arange(chains * length).reshape(chains, length)
    groups = rng.permutation(distinct)[np.unique(marks, return_inverse=True)[1]]
    return np.argsort(groups, kind="stable")[None]


def unit_of(draws: Floats) -> Floats:
    """A power of two for each parameter, in which the squares of its draws are of safe size."""
    columns = np.abs(draws.reshape(-1, draws.shape[-1]).T, order="C")
    return np.asarray(np.ldexp(0.5, np.frexp(columns.max(axis=1))[1]))


def disagreement(draws: Floats) -> list[Notice]:
    """A notice if the halves of (chain, draw, parameter) draws differ too much."""
    if (largest := float(r_hat(draws / unit_of(draws)).max())) <= _GOOD_R_HAT:
        return []
    if largest <= _MOST_R_HAT:
        text = f"The chains mix slowly (R-hat {largest:.2f}). The error allows for that."
        return [Notice(text, "slow-chains")]
    reason = (
        f"the chains disagree or drift (R-hat {largest:.2f}). Drop warm-up, or run them longer."
    )
    return [not_converged(reason)]
