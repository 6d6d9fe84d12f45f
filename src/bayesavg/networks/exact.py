"""Edge probabilities summed over every graph, in about 3^n operations."""

import math
from functools import partial

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.tasks import Runner
from bayesavg.core.weights import add_up
from bayesavg.networks import subset_sums
from bayesavg.networks.paths import sum_paths
from bayesavg.networks.problem import Posterior, Space
from bayesavg.networks.ranking import Families, best_graphs, lacking
from bayesavg.networks.scores import Score
from bayesavg.networks.scoring import count_sets, score_small_sets, work_per_set
from bayesavg.networks.sets import as_edges
from bayesavg.networks.subset_sums import Tables

MOST_VARIABLES = 22


def work(score: Score, space: Space) -> float:
    """Roughly the nanoseconds that `solve` takes on one core."""
    sets = count_sets(len(space.allowed), space.cap + 1)
    return 3 * 3.0 ** len(space.allowed) + sets * work_per_set(score)


def solve(score: Score, space: Space, graphs: int, runner: Runner) -> Posterior:
    count = len(space.allowed)
    sets, values = score_small_sets(score, count, space.cap + 1, runner)
    families = Families(add_up(sets, values / math.log(2), 2**count), space)
    log_count = _log_count(space, runner)
    tables, scales = _tabulate(families)
    sums, shares = sum_paths(tables, scales, runner, "Summing over graphs")
    edges = _edges(tables, sums / sums[-1], shares)
    edges[as_edges(space.required)] = 1
    [best] = runner.map(partial(best_graphs, families, tables.best), [graphs], "Ranking", graphs)
    errors = np.zeros_like(edges)
    return Posterior(edges, errors, errors, best, _log_total(sums, scales), log_count)


def _edges(tables: Tables, sums: Floats, shares: Floats) -> Floats:
    count = len(shares)
    edges, parents = np.zeros((count, count)), np.empty(count - 1)
    for child, (best, mass) in enumerate(zip(*tables, strict=True)):
        subset_sums.sum_parents(best, mass, lacking(sums, child) * shares[child], parents)
        edges[np.arange(count) != child, child] = parents.clip(0, 1)
    return edges


def _log_count(space: Space, runner: Runner) -> float:
    """The log of the number of graphs: their sum when every score is zero."""
    count = len(space.allowed)
    if space.required.any() or np.bitwise_count(space.allowed).min() < count - 1:
        tables, scales = _tabulate(Families(np.zeros(2**count), space))
        sums, _ = sum_paths(tables, scales, runner, "Counting graphs", both_ways=False)
        return _log_total(sums, scales)
    # All variables are alike, so the sum runs over sizes, as in Robinson's recurrence.
    choices = [count_sets(m, space.cap) for m in range(count)]
    totals = [1]
    for n in range(1, count + 1):
        totals.append(
            -sum(math.comb(n, m) * (-choices[m]) ** (n - m) * totals[m] for m in range(n))
        )
    return math.log(totals[-1])


def _log_total(sums: Floats, scales: Floats) -> float:
    return math.log(sums[-1]) + float(scales[0]) * math.log(2)


def _tabulate(families: Families) -> tuple[Tables, Floats]:
    """The tables, and the power of two that scales each set's sums."""
    count = len(families.space.allowed)
    tables = Tables(*np.empty((2, count, 2 ** (count - 1))))
    for child, (best, mass) in enumerate(zip(*tables, strict=True)):
        best[:] = families.scores(child)
        mass[:] = np.exp2(best - np.floor(best)) * (best > subset_sums.IMPOSSIBLE)
        subset_sums.gather_subsets(best, mass)
    scales = np.empty(2**count)
    subset_sums.complete(tables.best, 0, scales)
    return tables, np.floor(scales)
