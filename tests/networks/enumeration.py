"""Slow, obvious twins of the scores and of the sum over graphs, and data to try them on."""

import functools
import itertools

import numpy as np
import pandas as pd
from scipy.special import gammaln, logsumexp, multigammaln


def bdeu(data, child, parents, a=1.0):
    r, q = data[child].nunique(), float(np.prod([float(data[p].nunique()) for p in parents]))
    cells = data.groupby([*parents, child]).size()
    rows = data.groupby(parents).size() if parents else np.array([len(data)])
    within = gammaln(a / (q * r) + cells) - gammaln(a / (q * r))
    return within.sum() + (gammaln(a / q) - gammaln(a / q + rows)).sum()


def bge(data, child, parents, a=1.0):
    """With the prior centred on the sample's means and scaled by its variances."""
    n, d = data.shape
    freedom = d + a + 1

    def of(names):
        if not (k := len(names)):
            return 0.0
        x, c = data[names].to_numpy(), freedom - d + k
        t = a * (freedom - d - 1) / (a + 1) * np.diag(x.var(axis=0, ddof=1))
        r = t + (x - x.mean(axis=0)).T @ (x - x.mean(axis=0))
        gammas = multigammaln((n + c) / 2, k) - multigammaln(c / 2, k)
        determinants = c * np.linalg.slogdet(t)[1] - (n + c) * np.linalg.slogdet(r)[1]
        return k / 2 * (np.log(a / (n + a)) - n * np.log(np.pi)) + gammas + determinants / 2

    return of([*parents, child]) - of(parents)


@functools.cache
def every_graph(n):
    """As (graph, parent, child)."""
    lower = np.zeros((2 ** (n * (n - 1) // 2), n, n), dtype=bool)
    lower[:, *np.triu_indices(n, 1)] = list(itertools.product([0, 1], repeat=n * (n - 1) // 2))
    orders = [list(order) for order in itertools.permutations(range(n))]
    graphs = np.concatenate([lower[:, order][:, :, order] for order in orders])
    keys = graphs.reshape(len(graphs), -1) @ (1 << np.arange(n * n))
    return graphs[np.unique(keys, return_index=True)[1]]


def enumerate_graphs(data, local, keep=None):
    """The edge probabilities, the log evidence and every graph's score, best first."""
    names, n = list(data), data.shape[1]
    graphs = every_graph(n)
    graphs = graphs if keep is None else graphs[keep(graphs)]
    table = np.zeros((n, 2**n))
    for child, bits in itertools.product(range(n), range(2**n)):
        if not bits >> child & 1:
            parents = [names[i] for i in range(n) if bits >> i & 1]
            table[child, bits] = local(data, names[child], parents)
    scores = table[np.arange(n), (1 << np.arange(n)) @ graphs].sum(axis=1)
    edges = np.tensordot(np.exp(scores - logsumexp(scores)), graphs, 1)
    return edges, logsumexp(scores) - np.log(len(graphs)), np.sort(scores)[::-1]


def measurements(variables, rows, seed, parents=1.5, strength=1.0):
    random, x = np.random.default_rng(seed), np.zeros((rows, variables))
    for j in range(variables):
        chosen = random.permutation(j)[: random.poisson(parents)]
        slopes = strength * random.uniform(0.5, 1.5, len(chosen)) * random.choice([-1, 1])
        x[:, j] = x[:, chosen] @ slopes + random.normal(size=rows)
        x[:, j] /= x[:, j].std()
    return pd.DataFrame(x[:, random.permutation(variables)]).add_prefix("x")


def categories(variables, rows, seed, parents=1.5, spread=0.5):
    random, x = np.random.default_rng(seed), np.zeros((rows, variables), dtype=int)
    for j in range(variables):
        chosen = random.permutation(j)[: min(3, random.poisson(parents))]
        table = 0.97 * random.dirichlet([spread] * 3, 3 ** len(chosen)) + 0.01
        bounds = table.cumsum(axis=1)[x[:, chosen] @ 3 ** np.arange(len(chosen)), :2]
        x[:, j] = (random.random((rows, 1)) > bounds).sum(axis=1)
    return pd.DataFrame(x[:, random.permutation(variables)]).add_prefix("x")
