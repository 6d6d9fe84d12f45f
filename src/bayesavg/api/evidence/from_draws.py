"""The evidence, from posterior draws that some other sampler made."""

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from bayesavg.api import arguments
from bayesavg.api.evidence import densities
from bayesavg.api.evidence.calling import calling
from bayesavg.api.evidence.densities import Density
from bayesavg.api.evidence.result import Evidence
from bayesavg.core.arrays import Floats
from bayesavg.core.checks import number_between, one_of, whole_number
from bayesavg.core.errors import InputError
from bayesavg.io.output import FilePath
from bayesavg.marginal import chib, from_draws
from bayesavg.marginal.calls import Caller
from bayesavg.marginal.drawn import Drawn, disagreement, unit_of, with_copies_together
from bayesavg.marginal.estimate import Estimate
from bayesavg.marginal.from_draws import Settings
from bayesavg.marginal.piles import Decode

_ESTIMATORS: dict[str, Callable[[Drawn, Settings], Estimate]] = {
    "bridge": from_draws.fitted_bridge,
    "bridge-normal": from_draws.normal_bridge,
    "warp3": from_draws.warp3,
    "gelfand-dey": from_draws.gelfand_dey,
    "chib-jeliazkov": from_draws.chib_jeliazkov,
    "harmonic-mean": from_draws.harmonic_mean,
}
_LEAST_CALLS = 512
_USUAL_CALLS = (4000, 100_000)
_MOST_CELLS = 2**28


def evidence_from_draws(
    draws: Any,
    log_density: Any,
    bounds: Any = None,
    method: str = "bridge",
    *,
    vectorized: bool = False,
    precision: float = 0.01,
    max_calls: int | None = None,
    max_iterations: int = 100,
    conditionals: Mapping[Any, Callable[[Any], Any]] | None = None,
    latent: arguments.Names = (),
    seed: int = 0,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: FilePath | None = None,
    progress: bool = True,
) -> Evidence:
    """Estimate a model's marginal likelihood from its posterior draws.

    Parameters
    ----------
    draws
        In the order drawn, without warm-up. An array of shape (draw,), (draw, d) or
        (chain, draw, d), or a DataFrame, gives `log_density` an array of shape (d,). A dict of
        arrays, each starting with (draw) or with (chain, draw), gives it a dict. So do an ArviZ
        trace and a file of draws.
    log_density
        A function that returns the log likelihood plus the log prior, with every constant, and
        -inf where the density is zero. Or a `Model`, or a PyMC model: these carry their bounds.
    bounds
        A pair (lower, upper) for each parameter, one pair for all, or a dict of either by name.
        None stands for no bound, and "simplex" for shares that sum to one. Write the density of
        the parameters as they are: the Jacobian is added for you.
    method
        "bridge", "bridge-normal", "warp3", "gelfand-dey", "chib", "chib-jeliazkov", or the
        unreliable "harmonic-mean".
    vectorized
        Whether `log_density` takes m points at once, along a new first axis.
    precision
        "bridge" stops at about a third of `max_calls` if its standard error is then below this.
    max_calls
        The most points at which to evaluate the density. By default, the number of draws, but
        between 4,000 and 100,000.
    max_iterations
        Of the bridge's equation. A result that is cut short says so.
    conditionals
        For "chib": a function for each Gibbs block, keyed by its name, column number or a tuple
        of these. Given all parameters, it returns the block's full conditional distribution, with
        `logpdf` or `logpmf`, and `rvs`, as those of scipy.stats have.
    latent
        For "chib": the keys of blocks that were drawn, but are integrated out of `log_density`.
    seed
        One seed gives one answer, whatever the workers.
    workers
        Threads on which to call the density. By default it is called on this thread alone.
    executor, checkpoint, progress
        As in `fit`. A checkpoint records the density's values.
    """
    method = one_of("method", method, [*_ESTIMATORS, "chib"])
    if (method == "chib") != (conditionals is not None) or (latent and method != "chib"):
        raise InputError(
            'method="chib" needs conditionals, the Gibbs sampler\'s distributions, and no other '
            'method takes them. Without them, use "chib-jeliazkov" or "bridge".'
        )
    rng = np.random.default_rng(whole_number("seed", seed, 0))
    density = densities.read(draws, log_density, bounds, bool(vectorized), rng)
    iterations = whole_number("max_iterations", max_iterations, 1)
    precision = number_between("precision", precision, 0)
    settings = Settings(_budget(max_calls, density), precision, iterations, rng)
    identity = "evidence_from_draws", method, density.sample, settings
    functions = {"": (density.function, density.examples())}
    run = calling(
        identity,
        functions,
        workers=workers,
        executor=executor,
        checkpoint=checkpoint,
        progress=progress,
    )
    with run as [caller]:
        if conditionals is not None:
            estimate = _by_gibbs(density, caller, conditionals, latent, settings)
        else:
            estimate = _by_proposal(density, caller, method, settings)
    estimate = density.adjust(dataclasses.replace(estimate, draws=density.sample.rows.copy()))
    best = caller.best if density.is_likelihood else None
    result = Evidence.of(estimate, method, density.sample.layout, caller.calls, best)
    arguments.warn_of(result.notices)
    return result


def _budget(calls: int | None, density: Density) -> int:
    count, size = density.sample.rows.shape
    if calls is None:
        return int(np.clip(count, *_USUAL_CALLS))
    if whole_number("max_calls", calls, _LEAST_CALLS) * size > _MOST_CELLS:
        raise InputError(f"max_calls can be at most {_MOST_CELLS // size:,} here; got {calls:,}.")
    return calls


def _by_proposal(density: Density, caller: Caller, method: str, settings: Settings) -> Estimate:
    if method == "harmonic-mean" and not density.is_likelihood:
        raise InputError(
            "The harmonic mean needs the likelihood apart from the prior. Pass "
            'ba.Model(log_likelihood, prior) as log_density, or better, use method="bridge".'
        )
    free, piles = density.free_draws(), density.piles()
    free = free / (unit := unit_of(free))
    places = with_copies_together(free, settings.rng)
    if piles:
        places = places[piles.clear.ravel()[places]][None]
        settings = dataclasses.replace(settings, precision=0.0)  # The piles add error later.
    free = free.reshape(-1, free.shape[-1])[places]
    density.check_spread(free)
    decode = piles.short_of(density.decode) if piles else density.decode
    decode = partial(_in_units, decode, unit)
    drawn = Drawn(free, decode, caller, lambda draw: density.sample.show(places.item(draw)))
    caller.expect(settings.calls)
    estimate = _ESTIMATORS[method](drawn, settings)
    estimate = dataclasses.replace(estimate, notices=(*estimate.notices, *disagreement(free)))
    if piles:
        return piles.whole(estimate)
    logs = drawn.seen[np.argsort(places, axis=None)] if density.is_likelihood else None
    return dataclasses.replace(estimate, log_likelihoods=logs)


def _in_units(decode: Decode, unit: Floats, free: Floats) -> tuple[Floats, Floats]:
    values, logs = decode(free * unit)
    return values, logs + np.log(unit).sum()


def _by_gibbs(
    density: Density, caller: Caller, conditionals: Any, latent: Any, settings: Settings
) -> Estimate:
    sample = density.sample
    blocks = chib.read_blocks(conditionals, latent, sample.layout)
    estimate = chib.estimate(
        sample.values,
        lambda values: density.log_prior(values) + caller(values),
        blocks,
        settings.calls,
        settings.rng,
    )
    return dataclasses.replace(estimate, notices=(*estimate.notices, *disagreement(sample.values)))
