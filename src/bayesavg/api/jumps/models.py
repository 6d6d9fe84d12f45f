"""`ba.reversible_jump` and `ba.product_space`."""

import contextlib
import math
import numbers
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from bayesavg.api import arguments
from bayesavg.api.evidence.calling import calling
from bayesavg.api.evidence.comparison import prior_weights
from bayesavg.api.jumps.models_result import SampledComparison
from bayesavg.core.arrays import Floats
from bayesavg.core.checks import whole_number
from bayesavg.core.errors import InputError, Notice, quoted, unknown_name
from bayesavg.core.progress import ProgressBar
from bayesavg.io.output import FilePath
from bayesavg.jumps.models.automatic import automatic_jump
from bayesavg.jumps.models.bijections import Bijection
from bayesavg.jumps.models.custom import CustomJumps, Link
from bayesavg.jumps.models.jump import Jump
from bayesavg.jumps.models.pilot import Pilot
from bayesavg.jumps.models.population import Population
from bayesavg.jumps.models.product_space import ProductSpace, shared_places
from bayesavg.jumps.models.sampler import Move, Visits, sample_models
from bayesavg.jumps.rounds import Controls
from bayesavg.marginal.calls import Caller
from bayesavg.marginal.model import Model
from bayesavg.marginal.target import Target

MOST_MODELS, MOST_PARAMETERS = 100, 300
_PILOT_CALLS, _USUAL_STEPS = 2_000_000, 1_000_000

Models = Mapping[str, Model | float]


def reversible_jump(
    models: Models,
    jumps: Jump | Iterable[Jump] = (),
    *,
    automatic: bool = True,
    model_prior: Any = None,
    precision: float = 0.01,
    chains: int | None = None,
    max_steps: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: FilePath | None = None,
    progress: bool = True,
) -> SampledComparison:
    """Compare models by reversible-jump MCMC (Green 1995).

    Parameters
    ----------
    models
        A `Model` for each name. A model with no parameters is its log likelihood, as a number.
    jumps
        Your own jumps. Each is checked to invert, and to have the right Jacobian.
    automatic
        Whether to use jumps built from pilot runs, besides your own.
    model_prior
        The models' prior weights, by name or in order. The default is equal weights.
    precision
        Sampling stops when each log Bayes factor against the best model has a smaller error.
    chains
        The default is 128, or 16 for each model if that is more.
    max_steps
        The most steps, over all chains. The default is a million.
    workers
        Threads on which to call the likelihoods. By default they are called on this thread alone.
    executor, checkpoint, progress
        As in `fit`. A checkpoint records the likelihoods' values.
    """
    read, weights = _read(models), prior_weights(model_prior, list(models))
    jumps = list(jumps) if isinstance(jumps, Iterable) else [jumps]
    links = [_link(jump, models) for jump in jumps]
    if not automatic:
        _check_connected(links, list(read))
    custom = CustomJumps(links, len(read))

    def moves(pilots: Sequence[Pilot], rng: np.random.Generator) -> list[Move]:
        for bijection, ends in links:
            source, target = (pilots[end].values(pilots[end].points.free) for end in ends)
            bijection.check((source, target), rng)
        return [*[automatic_jump] * bool(automatic), *[custom] * bool(links)]

    controls = _controls(precision, max_steps, chains, seed, len(read))
    identity = "reversible_jump", jumps, bool(automatic), weights, controls
    with calling(
        identity, read, workers=workers, executor=executor, checkpoint=checkpoint, progress=False
    ) as callers:
        pilots, visits, notices = _sample(read, callers, moves, controls, progress)
    rates = {
        f"acceptance of jump {number + 1}": float(rate)
        for number, rate in enumerate(custom.accepted / np.maximum(custom.tried, 1))
    }
    arguments.warn_of(notices)
    return SampledComparison("reversible-jump", models, pilots, visits, weights, notices, rates)


def product_space(
    models: Models,
    shared: arguments.Names = (),
    *,
    model_prior: Any = None,
    precision: float = 0.01,
    chains: int | None = None,
    max_steps: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    executor: Any = None,
    checkpoint: FilePath | None = None,
    progress: bool = True,
) -> SampledComparison:
    """Compare models by Carlin and Chib's (1995) sampler, with fitted pseudo-priors.

    Parameters
    ----------
    shared
        Parameters that every model has, and that keep their values when the model changes.
        Sharing alters the sampler's efficiency, and not what it estimates.

    The other parameters are those of `reversible_jump`.
    """
    read, weights = _read(models), prior_weights(model_prior, list(models))
    priors = {name: model.prior for name, model in read.items()}
    places = shared_places(priors, arguments.names("shared", shared))

    def moves(pilots: Sequence[Pilot], _: np.random.Generator) -> list[Move]:
        return [ProductSpace(pilots, places)]

    controls = _controls(precision, max_steps, chains, seed, len(read))
    identity = "product_space", places, weights, controls
    with calling(
        identity, read, workers=workers, executor=executor, checkpoint=checkpoint, progress=False
    ) as callers:
        pilots, visits, notices = _sample(read, callers, moves, controls, progress)
    arguments.warn_of(notices)
    return SampledComparison("product-space", models, pilots, visits, weights, notices, {})


def _read(models: Models) -> dict[str, Model]:
    if not isinstance(models, Mapping) or not 2 <= len(models) <= MOST_MODELS:
        raise InputError(f"models must be a dict of 2 to {MOST_MODELS} models, by name.")
    return {name: _as_model(name, model) for name, model in models.items()}


def _as_model(name: str, given: object) -> Model:
    """A model without parameters gets one that its likelihood ignores."""
    if isinstance(given, Model):
        if given.prior.dimension > MOST_PARAMETERS:
            raise InputError(
                f"Model {name!r} has more than {MOST_PARAMETERS} parameters, the limit."
            )
        return given
    if not (isinstance(given, numbers.Real) and math.isfinite(given)):
        raise InputError(
            f"Model {name!r} must be a Model(log_likelihood, prior), or, if it has no parameters, "
            f"its log likelihood; got {given!r:.80}."
        )
    from scipy.stats import norm

    return Model(partial(_constant, float(given)), [norm()], vectorized=True)


def _constant(value: float, points: Floats) -> Floats:
    return np.full(len(points), value)


def _link(jump: object, models: Models) -> Link:
    if not isinstance(jump, Jump):
        raise InputError(f"Each of jumps must be a Jump; got {jump!r:.80}.")
    names, priors = list(models), []
    for name in (jump.source, jump.target):
        if name not in models:
            raise unknown_name("model", name, [str(each) for each in names])
        if not isinstance(model := models[name], Model):
            raise InputError(f"Model {name!r} has no parameters, so only automatic jumps reach it.")
        priors.append(model.prior)
    return Link(Bijection(jump, *priors), (names.index(jump.source), names.index(jump.target)))


def _check_connected(links: list[Link], names: list[str]) -> None:
    reached = {0}
    for _ in names:
        reached |= {end for link in links if reached & set(link.models) for end in link.models}
    if apart := [name for place, name in enumerate(names) if place not in reached]:
        raise InputError(
            f"No jumps lead from {names[0]!r} to {quoted(apart)}. Add some, or leave automatic on."
        )


def _controls(
    precision: float, steps: int | None, chains: int | None, seed: int, models: int
) -> Controls:
    # The errors come from the spread between chains, so there must be many.
    count = (
        max(128, 16 * models) if chains is None else whole_number("chains", chains, max(32, models))
    )
    return Controls(precision, _USUAL_STEPS if steps is None else steps, count, seed)


def _sample(
    models: dict[str, Model],
    callers: list[Caller],
    moves: Callable[[Sequence[Pilot], np.random.Generator], list[Move]],
    controls: Controls,
    progress: bool,
) -> tuple[list[Pilot], Visits, list[Notice]]:
    rng, pilots = np.random.default_rng(controls.seed), []
    # Zero densities are routine.
    with np.errstate(all="ignore"), contextlib.closing(ProgressBar("Pilot runs")) as bar:
        for (name, model), caller in zip(models.items(), callers, strict=True):
            try:
                pilots.append(Pilot.of(Target(model.prior, caller, rng, _PILOT_CALLS)))
            except InputError as error:
                raise InputError(f"In model {name!r}: {error}") from None
            if progress:
                bar.show(len(pilots) / len(models))
        bar.close()
        population = Population(pilots, controls.chains, rng)
        visits, notices = sample_models(population, moves(pilots, rng), controls, progress)
    return pilots, visits, notices + _against_pilots(list(models), pilots, visits)


def _against_pilots(names: list[str], pilots: list[Pilot], visits: Visits) -> list[Notice]:
    """Each pilot estimates its evidence by other means, which exposes a sampler gone wrong."""
    notices = [
        Notice(f"In the pilot run of {name!r}: {notice}", notice.kind, doubtful=True)
        for name, pilot in zip(names, pilots, strict=True)
        for notice in pilot.estimate.notices
        if notice.doubtful
    ]
    logs, errors = np.array([(p.estimate.log_evidence, p.estimate.error or 0) for p in pilots]).T
    best = int(visits.log_factors.argmax())
    ours, theirs = visits.log_factors - visits.log_factors[best], logs - logs[best]
    spread = np.hypot(
        visits.errors_against(np.eye(len(names))[best]), np.hypot(errors, errors[best])
    )
    if (excess := np.abs(ours - theirs) - 5 * spread).max() > 0.02:
        worst = int(excess.argmax())
        text = (
            f"The log Bayes factor of {names[worst]!r} against {names[best]!r} is "
            f"{ours[worst]:.3f}, but the pilot runs gave {theirs[worst]:.3f}. Check any jumps of "
            "your own, and compare with the models' evidence."
        )
        notices.append(Notice(text, "not-converged", doubtful=True))
    return notices
