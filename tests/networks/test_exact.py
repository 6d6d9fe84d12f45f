import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from networks import enumeration as twin

import bayesavg as ba

DATA = Path(__file__).parents[1] / "data" / "networks"
SETTINGS = {
    "bdeu_ess1": {"score": "bdeu"},
    "bdeu_ess10": {"score": "bdeu", "equivalent_sample_size": 10},
    "bge_zero_mean": {"standardise": False, "prior_mean": 0},
    "bge_sample_mean": {"standardise": False},
}


def edges_in(spelling):
    families = re.findall(r"\[(\w)\|([\w:]+)\]", spelling)
    return [(parent, child) for child, parents in families for parent in parents.split(":")]


@pytest.mark.parametrize("case", json.loads((DATA / "expected.json").read_text()), ids=SETTINGS)
def test_reference(case):
    path, expected = DATA / Path(case["data"]).name, case["expected"]
    net = ba.network(path, **SETTINGS[case["id"]])
    np.testing.assert_allclose(net.edges, expected["edge_probability"], rtol=0, atol=1e-7)
    assert net.log_evidence == pytest.approx(expected["log_evidence"], abs=1e-7)
    best = net.graphs().query("equivalence_class == 1")
    assert len(best) == expected["n_best"]
    np.testing.assert_allclose(best["probability"], expected["best_probability"], atol=1e-7)
    for spelling, score in expected["dag_log_score"].items():
        assert net.log_score(edges_in(spelling)) == pytest.approx(score, abs=1e-7)
    sampled = ba.network(path, search="tempered", **SETTINGS[case["id"]])
    np.testing.assert_allclose(sampled.edges, net.edges, atol=case["tolerance"]["mcmc"])


@pytest.mark.parametrize(
    ("score", "data"),
    [
        ("bge", twin.measurements(5, 3, 0)),
        ("bge", twin.measurements(5, 5000, 1, parents=3, strength=20)),
        ("bge", twin.measurements(4, 50_000, 2, parents=0)),
        ("bge", twin.measurements(4, 3000, 3).assign(x3=lambda d: d.x0 + d.x1)),
        ("bge", twin.measurements(2, 20, 4)),
        ("bdeu", twin.categories(5, 10_000, 5, parents=3, spread=0.1)),
        ("bdeu", twin.categories(4, 20_000, 6, parents=0)),
        ("bdeu", twin.categories(4, 5000, 7).assign(x3=lambda d: d.x0)),
    ],
)
def test_sum_is_that_of_every_graph_however_strong_the_data(score, data):
    edges, evidence, scores = twin.enumerate_graphs(data, getattr(twin, score))
    net = ba.network(data, score, graphs=40)
    np.testing.assert_allclose(net.edges, edges, rtol=0, atol=1e-7)
    assert net.log_evidence == pytest.approx(evidence, rel=1e-10)
    np.testing.assert_allclose(net.graphs()["log_score"], scores[:40], rtol=1e-10)
    assert net.graphs()["edges"].is_unique


@pytest.mark.parametrize("seed", range(6))
def test_rules_restrict_the_sum(seed):
    random, data = np.random.default_rng(seed), twin.measurements(5, 2000 if seed % 2 else 30, seed)
    pairs = np.argwhere(~np.eye(5, dtype=bool))[random.permutation(20)]
    required, forbidden, cap = pairs[: seed % 2], pairs[1 : 1 + seed // 2 * 3], 1 + seed % 3

    def keep(graphs):
        has_all = graphs[:, *required.T].all(axis=1) & ~graphs[:, *forbidden.T].any(axis=1)
        return has_all & (graphs.sum(axis=1).max(axis=1) <= cap)

    edges, evidence, scores = twin.enumerate_graphs(data, lambda *a: twin.bge(*a, 3.0), keep)
    names = data.columns.to_numpy()
    rules = {"required": names[required], "forbidden": names[forbidden], "max_parents": cap}
    net = ba.network(data, equivalent_sample_size=3, **rules)
    np.testing.assert_allclose(net.edges, edges, rtol=0, atol=1e-9)
    assert net.log_evidence == pytest.approx(evidence, rel=1e-10)
    np.testing.assert_allclose(net.graphs()["log_score"], scores[:10], rtol=1e-10)


def test_cancellation_costs_no_digits_at_sixteen_variables():
    """Nearly empty graphs cancel the most. Blocks that may not be joined can be enumerated."""
    blocks = [
        twin.categories(4, 3000, seed, parents).add_prefix(f"{seed}")
        for seed, parents in enumerate([0, 0, 0, 3])
    ]
    data = pd.concat(blocks, axis=1).sample(frac=1, axis=1, random_state=0)
    net = ba.network(data, "bdeu", forbidden=[(a, b) for a in data for b in data if a[0] != b[0]])
    evidence = 0
    for block in blocks:
        edges, part, _ = twin.enumerate_graphs(block, twin.bdeu)
        np.testing.assert_allclose(net.edges.loc[block.columns, block.columns], edges, atol=1e-9)
        evidence += part
    assert net.log_evidence == pytest.approx(evidence, abs=1e-7)


def test_bdeu_with_far_more_cells_than_rows():
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 40, (150, 9))).add_prefix("x")
    data = pd.concat([data, data[:50].assign(x8=0), data[:20]])
    parents = list(data)[:8]
    expected = twin.bdeu(data, "x8", parents) + sum(twin.bdeu(data, p, []) for p in parents)
    net = ba.network(data, "bdeu", max_parents=1)
    assert net.log_score("* -> x8") == pytest.approx(expected, rel=1e-12)


def test_units_do_not_matter():
    data = twin.measurements(5, 80, 0)
    net, other = ba.network(data), ba.network((data + 100) * [1e-200, -3, 1, 1e6, 1e200])
    np.testing.assert_allclose(other.edges, net.edges, atol=1e-10)
    assert other.log_evidence == pytest.approx(net.log_evidence - 80 * np.log(3e6))


def test_a_space_of_one_graph():
    net = ba.network(twin.measurements(4, 50, 0), max_parents=0)
    assert not net.edges.any(axis=None)
    assert net.graphs()["probability"].tolist() == pytest.approx([1])
