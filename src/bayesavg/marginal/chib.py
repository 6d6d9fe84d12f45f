"""Chib's (1995) estimate from a Gibbs sampler: JASA 90, 1313-1321.

At any point, Z = density / posterior. The posterior there is a product over the blocks. Each
factor is the average of a block's conditional density over a run that holds earlier blocks fixed.
"""

import math
import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError, quoted, unknown_name
from bayesavg.marginal.averages import chain_variance, few_terms, log_mean
from bayesavg.marginal.estimate import Estimate
from bayesavg.marginal.layout import Layout
from bayesavg.marginal.transforms import spans

_CANDIDATES, _PROBES = 64, 4
_WARM_UP = 0.1


@dataclass(frozen=True)
class GibbsBlock:
    key: Any
    columns: Ints
    shape: tuple[int, ...]
    conditional: Callable[[Any], Any]
    is_latent: bool
    layout: Layout

    def log_density(self, at: Floats, given: Floats) -> float:
        """Of this block's part of `at`."""
        law = self._given(given)
        logs = getattr(law, "logpdf", None) or law.logpmf
        if not (total := float(np.sum(logs(at[self.columns].reshape(self.shape))))) < math.inf:
            raise InputError(
                f"The conditional of {self.key!r} has the log density {total}, given "
                f"{self.layout.show(given)}. Check its arguments."
            )
        return total

    def redraw(self, state: Floats, rng: Generator) -> None:
        drawn = np.ravel(self._given(state).rvs(random_state=rng))
        if len(drawn) != len(self.columns) or not np.isfinite(drawn).all():
            raise InputError(
                f"The conditional of {self.key!r} must draw {len(self.columns)} finite numbers; "
                f"got {drawn}, given {self.layout.show(state)}."
            )
        state[self.columns] = drawn

    def _given(self, state: Floats) -> Any:
        law = self.conditional(next(self.layout.each(state[None])))
        if not hasattr(law, "rvs") or not (hasattr(law, "logpdf") or hasattr(law, "logpmf")):
            raise InputError(
                f"The conditional of {self.key!r} must return a distribution, such as "
                f"scipy.stats.norm(mean, sd); got {law!r:.80}."
            )
        return law


def read_blocks(conditionals: Any, latent: Any, layout: Layout) -> list[GibbsBlock]:
    if not isinstance(conditionals, Mapping) or not all(map(callable, conditionals.values())):
        raise InputError("conditionals must be a dict with a function for each block.")
    hidden = list(latent) if isinstance(latent, list | tuple | set) else [latent]
    for key in hidden:
        if key not in conditionals:
            raise unknown_name("latent block", key, [str(each) for each in conditionals])
    blocks, shapes = [], dict(zip(layout.names, layout.shapes, strict=True))
    for key, function in conditionals.items():
        parts = key if isinstance(key, tuple) else (key,)
        columns = np.concatenate([_columns(part, layout) for part in parts])
        shape = (len(columns),) if isinstance(key, tuple) else shapes.get(key, ())
        blocks.append(GibbsBlock(key, columns, shape, function, key in hidden, layout))
    uses = np.zeros(len(layout.columns), int)
    for block in blocks:
        np.add.at(uses, block.columns, 1)
    if (uses != 1).any() or all(block.is_latent for block in blocks):
        raise InputError(
            "Each parameter must be in exactly one block of conditionals, and some block must not "
            f"be latent. Check {quoted(np.array(layout.columns)[uses != 1]) or 'latent'}."
        )
    return blocks


def _columns(part: Any, layout: Layout) -> Ints:
    every = np.arange(len(layout.columns))
    if part in layout.names:
        places = spans([math.prod(shape) for shape in layout.shapes])
        return every[places[layout.names.index(part)]]
    if isinstance(part, numbers.Integral) and 0 <= int(part) < len(every):
        return every[[int(part)]]
    raise unknown_name("parameter in conditionals", part, [str(name) for name in layout.names])


def estimate(
    draws: Floats,
    log_density: Callable[[Floats], Floats],
    blocks: Sequence[GibbsBlock],
    length: int,
    rng: Generator,
) -> Estimate:
    """`draws` is (chain, draw, parameter). Each average takes at most `length` terms."""
    rows = draws.reshape(-1, draws.shape[-1])
    candidates = rows[:: max(len(rows) // _CANDIDATES, 1)]
    logs = log_density(candidates)
    if not np.isfinite(logs).all():
        shown = blocks[0].layout.show(candidates[logs.argmin()])
        raise InputError(f"The density is zero at the draw {shown}, so it cannot be the draws'.")
    point, log_evidence, variance, notices = candidates[logs.argmax()], float(logs.max()), 0.0, []
    if not any(block.is_latent for block in blocks):
        for block in blocks:
            _check_conditional(block, point, log_density, rng)
    moving = list(blocks)
    for step, block in enumerate(each for each in blocks if not each.is_latent):
        if len(moving) == 1:
            log_evidence -= block.log_density(point, point)
            break
        run = draws[:, :: math.ceil(len(rows) / length)]
        if step:
            run = _reduced_run(point, moving, length, rng)
        terms = np.array([[block.log_density(point, state) for state in chain] for chain in run])
        log_ordinate, shares = log_mean(terms)
        log_evidence, variance = log_evidence - log_ordinate, variance + chain_variance(shares)
        notices += few_terms(shares)
        moving = [each for each in moving if each is not block]
    return Estimate(log_evidence, math.sqrt(variance), {"blocks": len(blocks)}, tuple(notices[:1]))


def _check_conditional(
    block: GibbsBlock, point: Floats, log_density: Callable[[Floats], Floats], rng: Generator
) -> None:
    """As its block moves, a full conditional must change just as the density does."""
    states = np.tile(point, (_PROBES, 1))
    for state in states:
        block.redraw(state, rng)
    logs = log_density(states)
    with np.errstate(invalid="ignore"):
        spread = np.ptp(logs - [block.log_density(state, point) for state in states])
    if not spread < 1e-3 + 1e-10 * np.abs(logs).min():
        raise InputError(
            f"The conditional of {block.key!r} is not proportional to the density, given "
            f"{block.layout.show(point)}. Check the two against each other."
        )


def _reduced_run(point: Floats, moving: list[GibbsBlock], length: int, rng: Generator) -> Floats:
    state, states = point.copy(), np.empty((round(length * (1 + _WARM_UP)), len(point)))
    for row in states:
        for block in moving:
            block.redraw(state, rng)
        row[:] = state
    return states[None, -length:]
