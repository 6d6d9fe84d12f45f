"""Reads a prior: scipy.stats distributions and the user's own objects, in a list or a dict."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.random import Generator

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError
from bayesavg.marginal import blocks
from bayesavg.marginal.blocks import Block
from bayesavg.marginal.custom import PROTOCOL, Custom
from bayesavg.marginal.layout import Layout
from bayesavg.marginal.transforms import Stack

Shape = tuple[int, ...]


class Prior:
    """Parameters come as rows of `size` numbers, and free coordinates as rows of `dimension`."""

    def __init__(self, given: Any) -> None:
        keyed = isinstance(given, Mapping)
        entries: dict[Any, Any] = dict(given) if keyed else dict(enumerate(_listed(given)))
        if not entries:
            raise InputError(
                "The prior is empty. With no parameters, the evidence is the likelihood itself."
            )
        read = [_read(entry, f"prior[{key!r}]") for key, entry in entries.items()]
        self.blocks = _merged([block for block, _ in read])
        self.transform = Stack([block.transform for block in self.blocks])
        self.size, self.dimension = self.transform.size, self.transform.dimension
        self.discrete = any(block.discrete for block in self.blocks)
        if keyed:
            self.layout = Layout(tuple(entries), tuple(shape for _, shape in read), keyed=True)
        else:
            self.layout = _flat_layout(getattr(given, "names", None), self.size)

    def sample(self, rng: Generator, count: int) -> Floats:
        return np.hstack([block.sample(rng, count) for block in self.blocks])

    def log_density(self, values: Floats) -> Floats:
        """-inf outside the bounds. A simplex has the density of all its shares but the last."""
        within, logs = self.transform.contains(values), np.full(len(values), -math.inf)
        if len(rows := values[within]):
            pairs = zip(self.blocks, self.transform.columns, strict=True)
            with np.errstate(all="ignore"):
                logs[within] = sum(block.log_density(rows[:, span]) for block, span in pairs)
        return logs

    def sample_free(self, rng: Generator, count: int) -> Floats:
        return np.hstack([block.sample_free(rng, count) for block in self.blocks])

    def encode(self, values: Floats) -> Floats:
        pairs = zip(self.blocks, self.transform.columns, strict=True)
        return np.hstack([block.encode(values[:, span]) for block, span in pairs])

    def decode(self, free: Floats) -> tuple[Floats, Floats]:
        """The parameters, and the log prior density of the free coordinates, Jacobian included."""
        pairs = zip(self.blocks, self.transform.coordinates, strict=True)
        with np.errstate(all="ignore"):
            parts = [block.decode(free[:, span]) for block, span in pairs]
            logs = np.sum([logs for _, logs in parts], axis=0)
        # Densities overflow far out in their tails, where there is no mass.
        logs[~(logs < math.inf)] = -math.inf
        return np.hstack([values for values, _ in parts]), logs


def _listed(given: Any) -> list[Any]:
    is_own = hasattr(given, "log_density")
    return [*given] if isinstance(given, list | tuple | np.ndarray) and not is_own else [given]


def _flat_layout(names: Any, size: int) -> Layout:
    if names is None:
        return Layout(("theta",), ((size,),), keyed=False)
    if len(set(names)) != size:
        raise InputError(f"The prior needs {size} different names; got {names!r}.")
    return Layout(tuple(names), ((),) * size, keyed=False)


def _read(entry: Any, label: str) -> tuple[Block, Shape]:
    if hasattr(entry, "log_density") and hasattr(entry, "sample"):
        custom = Custom(entry, label)
        return custom, custom.shape
    kind = type(entry).__name__
    if kind == "dirichlet_frozen":
        return blocks.Dirichlet(np.asarray(entry.alpha, float)), (len(entry.alpha),)
    if kind in ("multivariate_normal_frozen", "multivariate_t_frozen"):
        if getattr(entry, "allow_singular", False):
            raise InputError(f"{label} may be singular, with no density. Drop allow_singular.")
        return blocks.Joint(entry), (entry.dim,)
    if hasattr(entry, "support") and (hasattr(entry, "rvs") or hasattr(entry, "icdf")):
        return _read_independent(entry, label)
    raise InputError(
        f"{label} is {entry!r}, which cannot serve as a prior. The evidence needs a proper prior "
        "that can be sampled: a scipy.stats distribution of numbers, such as norm(0, 10), a "
        f"multivariate_normal, multivariate_t or dirichlet, or {PROTOCOL}."
    )


def _read_independent(entry: Any, label: str) -> tuple[Block, Shape]:
    generator = getattr(entry, "dist", entry)
    family, spelling = getattr(generator, "name", ""), _spelling(entry)
    if generator is entry and getattr(entry, "shapes", None):
        raise InputError(f"{label} needs its arguments, as in {family}({entry.shapes}).")
    if family == "vonmises":
        raise InputError(f"{label} repeats along the whole line. Use vonmises_line.")
    with np.errstate(all="ignore"):
        lower, upper = np.broadcast_arrays(*(np.asarray(end, float) for end in entry.support()))
        if np.isnan(lower + 0 * np.sign(upper)).any() or not np.isfinite(entry.median()).all():
            raise InputError(
                f"{label} is {spelling}, which is improper or has invalid arguments. The evidence "
                "is defined only under a prior that integrates to one: give it a finite, "
                "positive scale."
            )
    if family == "norm":
        arguments = dict(zip(["loc", "scale"], getattr(entry, "args", ()), strict=False))
        arguments |= getattr(entry, "kwds", {})
        pair = arguments.get("loc", 0), arguments.get("scale", 1)
        mean, sd = (np.broadcast_to(each, lower.shape).astype(float).ravel() for each in pair)
        return blocks.Normal(mean, sd), lower.shape
    if family == "uniform":
        return blocks.Uniform(lower.ravel(), upper.ravel()), lower.shape
    if any("discrete" in kind.__name__.lower() for kind in type(generator).__mro__):
        return blocks.Counts(entry, lower.shape), lower.shape
    block = blocks.Independent(entry, lower.shape)
    return blocks.Quantiles(entry, lower.shape) if block.piles_up() else block, lower.shape


def _spelling(entry: Any) -> str:
    if not hasattr(entry, "dist"):
        return str(entry)
    arguments = [*map(str, entry.args), *(f"{key}={value}" for key, value in entry.kwds.items())]
    return f"{entry.dist.name}({', '.join(arguments)})"


def _merged(parts: list[Block]) -> list[Block]:
    """Joins neighbours that one call can serve."""
    merged = parts[:1]
    for block in parts[1:]:
        last = merged[-1]
        if isinstance(block, blocks.Normal | blocks.Uniform) and type(last) is type(block):
            pairs = zip(last.arguments, block.arguments, strict=True)
            merged[-1] = type(block)(*map(np.concatenate, pairs))
        elif (
            isinstance(block, blocks.Independent)
            and isinstance(last, blocks.Independent)
            and block.distribution is last.distribution
            and not block.shape
        ):
            merged[-1] = type(block)(block.distribution, (last.transform.size + 1,))
        else:
            merged.append(block)
    return merged
