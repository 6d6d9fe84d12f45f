"""Local scores against pgmpy's, then time and memory against the number of variables."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import bayesavg as ba
from bayesavg.networks import scores
from benchmarks.harness import installed, peak_megabytes, seconds, show


def simulate(variables, rows, score):
    """Each variable depends on about one earlier one. For BDeu, it is cut into three levels."""
    random, x = np.random.default_rng(0), np.zeros((rows, variables))
    for j in range(variables):
        parents = random.permutation(j)[: random.poisson(1.2)]
        x[:, j] = x[:, parents] @ random.uniform(0.5, 1, len(parents)) + random.normal(size=rows)
        x[:, j] /= x[:, j].std()
        if score == "bdeu":
            x[:, j] = np.digitize(x[:, j], [-0.4, 0.4]) - 1.0
    return pd.DataFrame(x).add_prefix("x")


def local_scores(peer, rows, variables=20, count=400):
    """Families are drawn at random, so that few share a set whose counts could be used twice."""
    data = (simulate(variables, rows, "bdeu") + 1).astype(int)
    random, categories = np.random.default_rng(1), data.astype("category")
    families = [random.permutation(variables)[: 2 + i % 4] for i in range(count)]
    nodes = np.array([family[0] for family in families])
    parents = np.array([(1 << family[1:]).sum() for family in families])

    def ours():
        return scores.local_scores(scores.bdeu(data.to_numpy(), 1.0), nodes, parents)

    def theirs():
        score = peer.BDeu(categories, equivalent_sample_size=1)
        named = (data.columns[family] for family in families)
        return [score.local_score(names[0], tuple(names[1:])) for names in named]

    found, ratio = ours(), None
    taken = seconds(ours)
    if peer:
        start = time.perf_counter()
        expected = theirs()
        ratio = (time.perf_counter() - start) / taken
        np.testing.assert_allclose(found, expected, rtol=1e-9)
    what = f"BDeu, {count} sets of 1 to 4 parents, {rows:,} rows"
    show(what, f"{1e6 * taken / count:.1f} us a score", ratio, ">= 20")


def whole_search(score, variables, rows=1000, **settings):
    """In a new process, so that its peak memory is this search's own."""
    with tempfile.TemporaryDirectory() as folder:
        data, result = Path(folder, "data.csv"), Path(folder, "result")
        simulate(variables, rows, score).to_csv(data, index=False)
        megabytes = peak_megabytes(
            f"import time, bayesavg as ba\ndata = ba.read({str(data)!r})\n"
            f"ba.network(data.iloc[:, :3], {score!r})\nstart = time.perf_counter()\n"
            f"run = ba.network(data, {score!r}, **{settings}).search\n"
            "taken = time.perf_counter() - start\n"
            f"print(taken, run.method, run.error, file=open({str(result)!r}, 'w'))"
        )
        taken, method, error = result.read_text().split()
    measured = f"{float(taken):.2f} s, {megabytes:.0f} MB, error {float(error):.2g}"
    cap = f", cap {settings['max_parents']}" if "max_parents" in settings else ""
    show(f"{score}, {variables} variables, {rows:,} rows, {method}{cap}", measured)


def run(_):
    peer = installed("pgmpy.structure_score")
    for rows in (200, 5_000, 100_000):
        local_scores(peer, rows)
    ba.network(simulate(3, 50, "bge"), search="partition")  # Compiles the samplers.
    for score, sizes in (("bdeu", (10, 15, 18, 50)), ("bge", (15, 19, 50))):
        for variables in sizes:
            whole_search(score, variables, max_steps=60_000_000)
    for search in ("tempered", "partition"):
        whole_search("bdeu", 50, 5000, search=search, max_parents=3, max_steps=30_000_000)
