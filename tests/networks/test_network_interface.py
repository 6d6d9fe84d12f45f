import json

import networkx
import numpy as np
import pandas as pd
import polars
import pytest
from matplotlib.figure import Figure
from matplotlib.patches import FancyArrowPatch
from networks import enumeration as twin

import bayesavg as ba
from bayesavg.cli import run

REAL = twin.measurements(3, 40, 0).set_axis(["a", "b", "c"], axis=1)
CODES = twin.categories(3, 60, 0, spread=5).set_axis(["a", "b", "c"], axis=1)
WORDS = CODES.map(["low", "middle", "high"].__getitem__)
GAPPED = REAL.assign(b=REAL.b.mask(REAL.index == 4))


@pytest.fixture(scope="module")
def collider():
    """a -> c <- b can be oriented, d - e cannot, and the last column stands alone."""
    a, b, c, d, e, f = np.random.default_rng(0).normal(size=(6, 2000))
    return ba.network({"a": a, "b": b, "c": a + b + c, "d": d, "e": d + e, "<$f$>": f})


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        (REAL.assign(k=2.5), {}, "constant column.*'k'"),
        (WORDS.assign(k="same"), {}, "constant column.*'k'"),
        (REAL.assign(k=[0.1 + 0.2, 0.3] * 20), {}, "constant column.*'k'"),
        (REAL.assign(g=["u", "v"] * 20), {}, r"mixed types, categorical \('g'\)"),
        (REAL.assign(g=["u", "v"] * 20), {"score": "bge"}, "needs numbers.*'g'"),
        (REAL.assign(b=[*REAL.b[1:], "lost"]), {}, "'b' holds 'lost' in row 40"),
        (REAL.map("{:.3f}%".format), {}, "%' in row 1.*not a number"),
        (REAL, {"score": "bdeu"}, "like a measurement"),
        (WORDS.assign(id=[f"p{i}" for i in range(60)]), {}, "'id' has 60 distinct"),
        (CODES, {}, "categories or measurements"),
        (REAL.assign(d=pd.date_range("2020", periods=40)), {}, "dates"),
        (GAPPED, {}, "missing in 1 of 40 rows, in 'b'; the first is in row 5"),
        (REAL.assign(b=np.nan), {"missing": "drop"}, "emptiest"),
        (GAPPED.fillna(np.inf), {}, "'b' is infinite in row 5"),
        (REAL[["a"]], {}, "from 2 to 63 variables"),
        (REAL[:1], {}, "at least 2 rows"),
        (REAL[["a", "a", "b"]], {}, "More than one column"),
        (twin.measurements(64, 9, 0), {}, "from 2 to 63 variables; got 64"),
        (twin.measurements(23, 9, 0), {"search": "exact"}, "at most 22"),
        (REAL, {"required": ["a->b", "b->c", "c->a"]}, "cycle, a -> b -> c -> a"),
        (twin.measurements(50, 9, 0), {"search": "partition"}, "max_parents of at most 4"),
        (REAL, {"required": ("a", "a")}, "to itself"),
        (REAL, {"required": "a->b", "forbidden": "*->b"}, "both required and forbidden"),
        (REAL, {"required": "*->b", "max_parents": 1}, "'b' has 2 required parents"),
        (REAL, {"forbidden": "a->B"}, "Did you mean 'b'"),
        (REAL, {"forbidden": "a-b"}, "Write each edge"),
        (REAL, {"columns": ["a", "z"]}, "Unknown column 'z'"),
        (REAL, {"prior_mean": {"a": 0}}, "one for each"),
        (REAL, {"prior_mean": 1e12}, "prior is too narrow"),
        (WORDS, {"standardise": False}, "for the BGe score"),
        (REAL, {"equivalent_sample_size": 0}, "equivalent_sample_size"),
        (REAL, {"search": "tempered", "max_steps": 10}, "max_steps must be at least"),
    ],
)
def test_bad_input_is_named(data, settings, message):
    with pytest.raises(ba.InputError, match=message):
        ba.network(data, **settings)


def test_categories_in_any_form():
    expected = ba.network(CODES, "bdeu").edges
    unused = WORDS.astype(pd.CategoricalDtype(["none", "low", "middle", "high"]))
    for data in (WORDS, unused, WORDS.assign(a=CODES.a), polars.DataFrame(WORDS.to_dict("list"))):
        pd.testing.assert_frame_equal(ba.network(data).edges, expected, atol=1e-12)
    assert ba.network(CODES > 0).score == "bdeu"


def test_levels_that_look_alike_are_pointed_out():
    with pytest.warns(ba.ReliabilityWarning, match="'Low.'.*'low'.*count as different"):
        ba.network(WORDS.assign(a=["Low.", *WORDS.a[1:]]))


def test_a_matrix_and_chosen_columns():
    expected = ba.network(REAL).edges
    np.testing.assert_allclose(ba.network(REAL.to_numpy()).edges, expected)
    assert ba.network(REAL.assign(k=None), columns=["a", "b", "c"]).edges.equals(expected)


def test_rows_are_dropped_on_request():
    net = ba.network(GAPPED, missing="drop")
    assert net.edges.equals(ba.network(REAL.drop(4)).edges)
    assert net.notices == ["Dropped 1 of 40 rows, for missing cells in 'b'."]


def test_links_and_export(collider):
    links = collider.links(0.5)
    assert set(links.parent + links.child) - {"de", "ed"} == {"ac", "bc"}
    graph = collider.to_networkx()
    assert set(graph.edges) == {("a", "c"), ("b", "c"), ("d", "e"), ("e", "d")}
    assert len(graph) == 6
    assert graph["a"]["c"] == {"probability": collider.edges.loc["a", "c"], "error": 0}
    best = collider.to_networkx(graph=0)
    assert networkx.is_directed_acyclic_graph(best)
    assert collider.log_score(best.edges) == pytest.approx(collider.graphs()["log_score"][0])


def test_equivalence_classes_are_the_groups_of_equal_scores():
    graphs = ba.network(twin.measurements(4, 30, 0), graphs=1000).graphs()
    assert (len(graphs), graphs["equivalence_class"].nunique()) == (543, 185)
    assert graphs.groupby("equivalence_class")["log_score"].agg(np.ptp).max() < 1e-9
    assert graphs["probability"].sum() == pytest.approx(1)


def test_summary_and_plots(collider):
    assert "a -> c" in str(collider)
    assert "&lt;$f$&gt;" in collider._repr_html_()
    ax = collider.plot.graph(ax=Figure().add_subplot())
    assert sum(isinstance(patch, FancyArrowPatch) for patch in ax.patches) == 3
    assert ax.get_xlabel() == r"Without edges: <\$f\$>"
    grid = collider.plot.edges(Figure().add_subplot()).collections[0].get_array()
    np.testing.assert_allclose(grid.filled(0), collider.edges)
    with pytest.raises(ba.InputError, match="no chains"):
        collider.plot.trace()


def test_command(tmp_path, capsys):
    path, plot, table = (tmp_path / name for name in ("d.csv", "g.svg", "t.csv"))
    REAL.to_csv(path, index=False, sep=";", decimal=",")
    files = ["--plot", str(plot), "--table", str(table)]
    assert run(["network", str(path), "--json", "--required", "a->b, c->b", *files]) == 0
    found = pd.DataFrame(json.loads(capsys.readouterr().out)["edges"]).T
    pd.testing.assert_frame_equal(found, ba.network(REAL, required=["a->b", "c->b"]).edges)
    assert "Probability of an edge" in plot.read_text()
    assert len(pd.read_csv(table)) == 3
    assert run(["network", str(path), "--required", "a->b,b->a"]) == 2
    assert "cycle" in capsys.readouterr().err
