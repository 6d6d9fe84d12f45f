import itertools

import numpy as np
import pandas as pd
import pytest
from networks import enumeration as twin

import bayesavg as ba
from bayesavg.core.tasks import Runner
from bayesavg.networks import partitions, sampling, scores, tempering
from bayesavg.networks.problem import Space
from bayesavg.networks.sets import as_sets


def sample(data, score, search="tempered", **settings):
    return ba.network(data, score, search=search, progress=False, **settings)


def parity(rows, seed):
    """No pair of these is dependent, and each of three is fixed by the other two."""
    data = pd.DataFrame(np.random.default_rng(seed).integers(0, 2, (rows, 7))).add_prefix("x")
    return data.assign(x2=data.x0 ^ data.x1, x5=data.x3 ^ data.x4 ^ data.x0)


@pytest.mark.parametrize(
    ("search", "score", "data"),
    [
        ("tempered", "bge", twin.measurements(12, 2000, 0)),
        ("partition", "bdeu", twin.categories(12, 5000, 1, parents=2)),
    ],
)
def test_matches_the_exact_answer_at_twelve_variables(search, score, data):
    cap = 4 if search == "partition" else None
    exact, net = (sample(data, score, each, max_parents=cap) for each in ("exact", search))
    assert net.search.converged
    assert net.search.error <= 0.005
    np.testing.assert_allclose(net.edges, exact.edges, atol=0.02)
    np.testing.assert_allclose(net.graphs()["log_score"], exact.graphs()["log_score"], rtol=1e-12)


@pytest.mark.parametrize(
    ("search", "score", "simulate"),
    [
        ("tempered", "bge", lambda seed: twin.measurements(6, 40, seed)),
        ("tempered", "bge", lambda seed: twin.measurements(6, 5000, seed, 2, strength=5)),
        ("tempered", "bdeu", lambda seed: twin.categories(7, 10_000, seed, 3, spread=0.1)),
        ("tempered", "bdeu", lambda seed: parity(2000, seed)),
        ("partition", "bge", lambda seed: twin.measurements(6, 100, seed)),
    ],
    ids=["weak", "strong", "nearly deterministic", "parity", "partition"],
)
@pytest.mark.filterwarnings("ignore::bayesavg.ReliabilityWarning")
def test_errors_cover_the_exact_answer(search, score, simulate):
    """The runs are short, so that their errors are large."""
    misses = []
    for seed in range(8):
        data = simulate(seed)
        exact = ba.network(data, score, graphs=1)
        net = sample(data, score, search, max_steps=1_000_000, seed=seed)
        for name in ("edges", "adjacency"):
            truth = getattr(exact, name).to_numpy()
            gap, error = (
                (getattr(net, name) - truth).abs().to_numpy(),
                getattr(net, f"{name}_error").to_numpy(),
            )
            assert (gap <= 5 * error).all()
            is_open = abs(truth - 0.5) < 0.45
            misses.extend(gap[is_open] / error[is_open])
    assert np.mean(np.array(misses) < 2) > 0.9
    assert np.median(misses) > 0.3  # Nor are the errors far too wide: 0.67 is the ideal.


@pytest.mark.parametrize(("rows", "sample_size"), [(15, 1.0), (3, 9e5)])
def test_partition_moves_alone_draw_from_the_posterior(rows, sample_size):
    data = twin.measurements(5, rows, 1)
    score = scores.bge(((data - data.mean()) / data.std()).to_numpy(), sample_size)
    space = Space(np.zeros(5, int), as_sets(~np.eye(5, dtype=bool)), 4)
    table, layers = partitions.table_for(score, space, Runner(1, False)), partitions.layers_for(5)
    graph, draws = np.zeros(5, int), np.zeros((200_000, 5), int)
    cursor, local = np.zeros(1, tempering.CURSOR), np.zeros(5)
    for draw in draws:
        partitions.walk(table, layers, graph, local, cursor)
        draw[:] = graph
    exact = ba.network(data, equivalent_sample_size=sample_size).edges
    batches = (draws[:, None] >> np.arange(5)[:, None] & 1).reshape(40, -1, 5, 5).mean(axis=1)
    error = batches.std(axis=0, ddof=1) / np.sqrt(40)
    assert error.max() < 0.01
    assert (abs(batches.mean(axis=0) - exact) <= 4 * error).all(axis=None)


def test_the_prior_is_uniform_over_graphs():
    """A prior that outweighs the data gives every graph one score. Orders would give 0.25."""
    net = sample(twin.measurements(5, 3, 0), "bge", equivalent_sample_size=9e5)
    share = twin.every_graph(5)[:, 0, 1].mean()
    np.testing.assert_allclose(net.edges, share * (1 - np.eye(5)), atol=0.01)


@pytest.mark.parametrize("search", ["tempered", "partition"])
def test_rules_hold(search):
    data = twin.measurements(6, 60, 3)
    rules = {"required": ["x0 -> x1", "x1 -> x2"], "forbidden": "* -> x3", "max_parents": 2}
    exact, net = ba.network(data, **rules), sample(data, "bge", search, **rules)
    np.testing.assert_allclose(net.edges, exact.edges, atol=0.02)
    assert net.edges.loc["x0", "x1"] == 1
    assert net.edges_error.loc["x0", "x1"] == 0
    assert not net.edges["x3"].any()


def test_sixty_three_variables_against_blocks_that_are_known_exactly():
    """The partition search makes every move of the tempered one too."""
    blocks = [twin.categories(3, 300, seed).add_prefix(f"{seed:02}") for seed in range(21)]
    data = pd.concat(blocks, axis=1)
    apart = [(a, b) for a, b in itertools.permutations(data, 2) if a[:2] != b[:2]]
    settings = {"forbidden": apart, "max_parents": 2, "max_steps": 9_000_000, "precision": 0.1}
    net = sample(data, "bdeu", "partition", **settings)
    assert net.search.method == "partition"
    for block in blocks:
        found, error = (x.loc[block.columns, block.columns] for x in (net.edges, net.edges_error))
        assert (abs(found - ba.network(block, "bdeu").edges) <= 5 * error).all(axis=None)


@pytest.mark.filterwarnings("ignore:The sampler")
def test_parents_that_matter_only_together_are_found():
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (300, 40))).add_prefix("x")
    data["x3"] = data.x0 ^ data.x1 ^ data.x2
    net = sample(data, "bdeu", max_steps=6_000_000)
    # Whichever of the four is the child, it has the other three as parents.
    alone = ba.network(data.iloc[:, :4], "bdeu").edges.sum(axis=None)
    assert net.edges.iloc[:4, :4].sum(axis=None) == pytest.approx(alone, abs=0.15)


@pytest.mark.filterwarnings("ignore:The sampler stopped")
def test_a_mode_of_huge_parent_sets_is_reached_and_pointed_out():
    data = twin.categories(12, 100, 0).assign(x0=np.random.default_rng(0).integers(0, 3, 100))
    with pytest.warns(ba.ReliabilityWarning, match="'x0' have more combinations"):
        exact, net = ba.network(data, "bdeu"), sample(data, "bdeu", max_steps=27_000_000)
    assert exact.edges["x0"].sum() > 8
    np.testing.assert_allclose(net.edges, exact.edges, atol=0.04)


def test_a_sparse_network_of_fifty_converges_by_default():
    net = ba.network(twin.categories(50, 300, 4), "bdeu")
    assert net.search.converged
    assert net.search.error <= 0.01
    assert net.search.steps < 2e8
    assert "max_parents 5" in str(net)


def test_a_default_cap_that_binds_is_pointed_out():
    data = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (1500, 23))).add_prefix("x")
    data["x0"] = data.iloc[:, 1:8].sum(axis=1) > 3
    with pytest.warns(ba.ReliabilityWarning) as caught:
        sample(data, "bdeu", max_steps=4_000_000)
    assert any("cap of 5 parents holds back 'x0'" in str(each.message) for each in caught)


def test_a_hopeless_run_gives_up_early(monkeypatch):
    monkeypatch.setattr(sampling, "_LEAST_SWEEPS", 1)
    monkeypatch.setattr(sampling, "_DEFAULT_STEPS", 40_000_000)
    with pytest.warns(ba.ReliabilityWarning, match="did not converge.*set max_steps to"):
        net = ba.network(twin.measurements(30, 5000, 0, parents=3, strength=5))
    assert not net.search.converged
    assert net.search.steps < 10_000_000
    assert "did not converge" in str(net)


def test_a_run_short_of_its_precision_says_so():
    with pytest.warns(ba.ReliabilityWarning, match="above the precision"):
        net = sample(twin.measurements(3, 20, 0), "bge", max_steps=10**6, precision=1e-4)
    assert [notice.kind for notice in net.notices] == ["budget"]


def test_one_seed_gives_one_answer():
    data, settings = twin.categories(5, 200, 0), {"max_steps": 3 * 10**6, "precision": 0.1}
    one, three = (sample(data, "bdeu", workers=workers, **settings) for workers in (1, 3))
    assert one.edges.equals(three.edges)
    assert one.graphs().equals(three.graphs())
    assert not one.edges.equals(sample(data, "bdeu", seed=1, **settings).edges)
