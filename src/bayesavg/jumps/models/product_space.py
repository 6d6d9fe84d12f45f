"""Carlin and Chib's (1995) sampler, with pseudo-priors fitted to the pilot runs.

Every model's parameters exist at once. Those of the models that a chain is not in follow
pseudo-priors, given the shared parameters, and the model is then drawn from its full conditional.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from bayesavg.core.arrays import Floats, Ints, r_factor
from bayesavg.core.errors import InputError, unknown_name
from bayesavg.jumps.models.pilot import Pilot
from bayesavg.jumps.models.population import Population, choose, standardised
from bayesavg.marginal.mixture import FREEDOM, SkirtedNormals
from bayesavg.marginal.prior import Prior
from bayesavg.marginal.proposal import Proposal
from bayesavg.marginal.target import Points


class WholePseudoPrior:
    """For a model that shares nothing."""

    def __init__(self, proposal: Proposal) -> None:
        self._proposal = proposal

    def complete(self, shared: Floats, rng: Generator) -> Floats:
        uniforms = rng.random((len(shared), self._proposal.mixture.dimension + 1))
        return self._proposal.from_uniforms(uniforms.clip(1e-300))

    def log_density(self, free: Floats) -> Floats:
        return self._proposal.log_density(free)


class ConditionalPseudoPrior:
    """A fitted mixture, given its coordinates at `places`."""

    def __init__(self, mixture: SkirtedNormals, places: Ints) -> None:
        self._count, own = len(places), np.setdiff1d(np.arange(mixture.dimension), places)
        self._order = np.concatenate([places, own])
        # With the shared coordinates first, a triangular factor holds their margin in its corner.
        factors = r_factor(mixture.factors[:, self._order].mT).mT
        self._joint = SkirtedNormals(mixture.weights, mixture.means[:, self._order], factors)
        corner = factors[:, : self._count, : self._count]
        self._margin = replace(self._joint, means=mixture.means[:, places], factors=corner)

    def complete(self, shared: Floats, rng: Generator) -> Floats:
        joint, margin, rows = self._joint, self._margin, np.arange(len(shared))
        reading = margin.read(shared)
        own = choose(reading.shares, rng)
        heavy = rng.random(len(rows)) < reading.heavy[own, rows]
        spread = (FREEDOM + reading.squares[own, rows]) / rng.chisquare(
            FREEDOM + self._count, len(rows)
        )
        steps = rng.standard_normal((len(rows), joint.dimension))
        steps *= np.where(heavy, np.sqrt(spread), 1.0)[:, None]
        steps[:, : self._count] = standardised(margin, shared, own)
        ordered = joint.means[own] + joint.stretched(steps, own)
        ordered[:, : self._count] = shared
        return ordered[:, self._order.argsort()]

    def log_density(self, free: Floats) -> Floats:
        ordered = free[:, self._order]
        return self._joint.log_density(ordered) - self._margin.log_density(
            ordered[:, : self._count]
        )


class ProductSpace:
    """`places` holds, for each model, the free coordinates of the shared parameters."""

    def __init__(self, pilots: Sequence[Pilot], places: Sequence[Ints]) -> None:
        self._places = places
        self._pseudo_priors = [
            ConditionalPseudoPrior(pilot.proposal.plain, own)
            if len(own)
            else WholePseudoPrior(pilot.proposal)
            for pilot, own in zip(pilots, places, strict=True)
        ]

    def __call__(self, population: Population) -> Floats:
        present = {model: points for model, _, points in population.groups()}
        shared = np.empty((len(population), len(self._places[0])))
        for model, points in present.items():
            shared[population.model == model] = points.free[:, self._places[model]]
        every, logs = [], []
        for model, pseudo_prior in enumerate(self._pseudo_priors):
            inside, parts = population.model == model, []
            if not inside.all():
                free = pseudo_prior.complete(shared[~inside], population.rng)
                parts.append(population.pilots[model].target.at(free))
            if inside.any():
                parts.append(present[model])
            every.append(Points.joined(parts)[inside.argsort(kind="stable").argsort()])
            logs.append(every[-1].log_posterior - pseudo_prior.log_density(every[-1].free))
        scores = np.fmax(np.array(logs) + population.log_prior[:, None], -np.inf)
        chances = np.exp(scores - scores.max(axis=0))
        chances /= chances.sum(axis=0)
        chosen = choose(chances, population.rng)
        for model, points in enumerate(every):
            population.place(model, np.flatnonzero(chosen == model), points[chosen == model])
        return np.asarray(chances.T)


def shared_places(priors: dict[str, Prior], names: list[str]) -> list[Ints]:
    """The free coordinates of these parameters in each model. They must mean the same in all."""
    places, meanings = [], []
    for model, prior in priors.items():
        columns = [column for name in names for column in _columns(prior, name, model)]
        places.append(np.array(_coordinates(prior, columns), dtype=np.int64))
        free = np.zeros((3, prior.dimension))
        free[:, places[-1]] = np.array([-1.3, 0.2, 0.9])[:, None] + np.arange(len(places[-1])) / 99
        meanings.append(prior.decode(free)[0][:, columns])
        if meanings[-1].shape != meanings[0].shape or not np.allclose(
            meanings[-1], meanings[0], atol=0
        ):
            raise InputError(
                f"The shared parameters differ in shape or range between {next(iter(priors))!r} "
                f"and {model!r}. Give them the same prior in every model, or do not share them."
            )
    return places


def _columns(prior: Prior, name: str, model: str) -> list[int]:
    labels = prior.layout.columns
    found = [i for i, label in enumerate(labels) if label == name or label.startswith(f"{name}[")]
    if not found:
        raise unknown_name(f"parameter of {model!r}:", name, labels)
    return found


def _coordinates(prior: Prior, columns: list[int]) -> list[int]:
    """A simplex has a coordinate fewer than it has shares, and is shared whole or not at all."""
    place: dict[int, int] = {}
    for span, free in zip(prior.transform.columns, prior.transform.coordinates, strict=True):
        own, coordinates = range(span.start, span.stop), range(free.start, free.stop)
        if len(coordinates) < len(own) and 0 < len(set(own) & set(columns)) < len(own):
            raise InputError("Part of a simplex cannot be shared. Share all of it, or none.")
        place |= zip(own, coordinates, strict=False)
    return [place[column] for column in dict.fromkeys(columns) if column in place]
