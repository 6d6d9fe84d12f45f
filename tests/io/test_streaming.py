"""A linear fit that reads its file in chunks, against the same fit on the file read whole."""

import gzip
import json
import os
import pickle
import shutil
import sys
import tracemalloc
import zipfile

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import bayesavg as ba
from bayesavg.cli import run
from bayesavg.io import limits, memory
from bayesavg.regression.formula import transforms

pytestmark = pytest.mark.filterwarnings("ignore::bayesavg.ReliabilityWarning")
ROWS = 240


@pytest.fixture(autouse=True)
def small_chunks(monkeypatch, tmp_path):
    """No file fits in memory, so a fit that does not stream is refused."""
    monkeypatch.setattr(limits, "STREAM_FROM_BYTES", 0)
    monkeypatch.setattr(limits, "CELLS_PER_CHUNK", 400)
    monkeypatch.setattr(memory, "free_memory", lambda: 0)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def room(monkeypatch):
    return lambda: monkeypatch.setattr(memory, "free_memory", lambda: np.inf)


def table():
    """Sorted by `g`, with the baseline last. 'gone' is only in rows that are dropped."""
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(ROWS, 3)).round(4), columns=["y", "a", "b"])
    data["g"] = np.repeat(["west", "gone", "north", "east"], [120, 4, 110, 6])
    data["k"] = random.choice([2, 10, 1], ROWS)
    data["w"] = random.integers(0, 8, ROWS) / 2
    data["y"] = (data.y + 0.3 * data.a + 0.5 * (data.g == "north")).round(4)
    data.loc[120:123, "a"] = data.loc[[7, ROWS - 1], "b"] = np.nan
    data.loc[9, "g"] = None
    return data


def written(data, kind="csv"):
    if kind == "csv":
        data.to_csv("data.csv", index=False)
    else:
        data.to_parquet("data.parquet", row_group_size=150)
    return f"data.{kind}"


def saved_as(contents):
    with open("data.csv", "wb") as file:
        file.write(contents.encode() if isinstance(contents, str) else contents)
    return "data.csv"


def agreeing(formula, path, tolerance=1e-9, **keywords):
    streamed, whole = (ba.fit(formula, data, **keywords) for data in (path, ba.read(path)))
    assert streamed._analysis.design.streamed
    assert (streamed.n_rows, streamed.notices) == (whole.n_rows, whole.notices)
    assert streamed.log_bayes_factor == pytest.approx(whole.log_bayes_factor, abs=10 * tolerance)
    same(streamed.coefficients(), whole.coefficients(), tolerance)
    return streamed, whole


def same(found, expected, tolerance=1e-9):
    pd.testing.assert_frame_equal(found, expected, rtol=tolerance, atol=tolerance / 100)


def same_refusal(formula, path, **keywords):
    with pytest.raises(ba.InputError) as whole:
        ba.fit(formula, ba.read(path), **keywords)
    with pytest.raises(ba.InputError) as streamed:
        ba.fit(formula, path, **keywords)
    tails = (str(each.value).rpartition("data.csv'")[2] for each in (streamed, whole))
    assert next(tails) == next(tails)


@pytest.mark.parametrize("kind", ["csv", "parquet"])
@pytest.mark.parametrize(
    ("formula", "keywords"),
    [
        ("y ~ .", {"weights": "w"}),
        ("y ~ a*g + C(k)*g", {"prior": "bic"}),
        ("y ~ a:g + g:C(k, ref=10) + I(g == 'west')", {"heredity": None}),
        ("log(y + 9) ~ a + offset(b / 9)", {"always": "g", "offset": "w / 9", "weights": "w + k"}),
        ("scale(y) ~ poly(a, 3) + center(b):g + scale(w, center=1) + poly(k, 2, raw=TRUE)", {}),
        (["y ~ a", "y ~ a:g", "y ~ a*g"], {}),
        ("y ~ 1", {}),
    ],
)
def test_formulas(kind, formula, keywords):
    data = table()
    streamed, whole = agreeing(formula, written(data, kind), **keywords)
    same(streamed.predict(data[:5]), whole.predict(data[:5]))


def test_against_least_squares():
    fit = ba.fit(["y ~ a + g"], written(table()), weights="w", prior="bic")
    data = table().dropna(subset=["a", "g"])
    x = np.column_stack([np.ones(len(data)), data.a, data.g == "north", data.g == "west"])
    root = np.sqrt(data.w.to_numpy())
    expected = np.linalg.lstsq(x * root[:, None], data.y * root)[0]
    np.testing.assert_allclose(fit.coefficients()["mean"], expected, rtol=1e-10)


def test_hard_numbers():
    data = table().assign(time=1e9 + np.arange(ROWS), tiny=lambda d: d.b * 1e-170, flat=0.1)
    data = data.assign(copy=2 * data.a, one="only", huge=data.w * 1e170)
    agreeing("y ~ time + tiny + huge + flat + a + copy + one", written(data, "parquet"))
    streamed = ba.fit("copy ~ a + b", "data.parquet")
    assert "exact-fit" in [notice.kind for notice in streamed.notices]


def test_chunks_larger_than_the_cache(monkeypatch):
    monkeypatch.setattr("bayesavg.regression.families.reduction._CELLS_IN_CACHE", 1)
    monkeypatch.setattr("bayesavg.regression.streaming.products._CELLS_AT_ONCE", 700)
    monkeypatch.setattr(limits, "CELLS_PER_CHUNK", 2000)
    agreeing("y ~ a + g", written(table()), weights="w")


def test_too_many_levels(monkeypatch):
    monkeypatch.setattr("bayesavg.regression.streaming.levels.DENSE_COLUMNS", 20)
    for cells, message in (
        ([f"n{row}" for row in range(ROWS)], "identifies rows"),
        ([f"n{row // 2}" for row in range(ROWS)], "over 20 levels"),
        ([*range(ROWS - 1), "oops"], "'oops' in row 240"),
    ):
        with pytest.raises(ba.InputError, match=message):
            ba.fit("y ~ z", saved_as(with_column(cells)))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_free_memory_heeds_a_limit(monkeypatch):
    monkeypatch.undo()
    assert 0 < memory.free_memory() < np.inf
    monkeypatch.setattr("resource.getrlimit", lambda _: (1000, 1000))
    assert memory.free_memory() == 0


def test_workers_do_not_change_the_answer():
    path = written(table())
    first, second = (ba.fit("y ~ .", path, workers=count).coefficients() for count in (1, 3))
    assert first.equals(second)


def lines(**options):
    return table().to_csv(index=False, **options).splitlines(keepends=True)


def with_column(cells):
    return table().assign(z=cells).to_csv(index=False)


VARIANTS = {
    "decimal commas": lambda: "Survey;;\n\n" + "".join(lines(sep=";", decimal=",")),
    "gzip": lambda: gzip.compress("".join(lines()).encode()),
    "utf-16": lambda: "".join(lines(sep="\t", lineterminator="\r\n")).encode("utf-16"),
    "row names": lambda: table().rename(index="r{}".format).to_csv(),
    "empty rows": lambda: "".join(lines()[:200]) + ",,,,,\n" * 200 + "".join(lines()[200:]),
    "lines in cells": lambda: with_column(['u\n\n"v"\nw', "x"] * 120),
    "inches": lambda: with_column(["u", "v", "inch"] * 80).replace("inch", '5"'),
    "codes then words": lambda: with_column(["01"] * 100 + ["u", "v"] * 70),
    "words then codes": lambda: with_column(["u", "v "] * 70 + ["01"] * 100),
    "truths then words": lambda: with_column(["TRUE"] * 150 + ["maybe"] * 90),
    "truths with late gaps": lambda: with_column([True, False] * 119 + [None, True]),
    "dashes around numbers": lambda: with_column(["-"] * 60 + [*range(80)] + ["-"] * 100),
    "only dashes": lambda: with_column(["-", "?"] * 120),
    "dashes then truths": lambda: with_column(["-"] * 100 + [True, False] * 70),
    "dashes among words": lambda: with_column(["-"] * 100 + ["u"] * 140),
    "empty at first": lambda: with_column([None] * 100 + ["u", "U"] * 70),
    "grouped digits": lambda: with_column([*range(ROWS - 1), "1,200.5"]),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_files_as_people_save_them(variant):
    agreeing("y ~ .", saved_as(VARIANTS[variant]()))


@pytest.mark.parametrize("formula", ["y ~ log(z)", "z ~ a"])
def test_numbers_that_start_after_a_chunk_of_dashes(formula):
    streamed, _ = agreeing(formula, saved_as(with_column([".."] * 130 + [*range(1, 111)])))
    assert streamed.n_rows == 110


def test_long_integers_with_nulls_stay_distinct_levels():
    data = table().assign(z=pd.array([2**53, 2**53 + 1, None] * 80, "Int64"))
    streamed, _ = agreeing("y ~ C(z)", written(data, "parquet"))
    assert streamed.coefficients().index[1] == f"C(z)[T.{2**53 + 1}]"
    assert streamed.inclusion.iloc[0] > 0


@pytest.mark.parametrize("prior", ["normal-gamma", "uniform-slab"])
def test_priors_that_use_the_columns_scales(prior):
    path = written(table().assign(time=1e9 + np.arange(ROWS)))
    agreeing("y ~ a + time + g", path, prior=prior, weights="w", always="g")


def test_bad_names_and_identifiers():
    same_refusal("y ~ a", saved_as("".join(lines()).replace("y,a,b", "y,a,a")))
    same_refusal("y ~ a", written(table(), "parquet"), weights="ww")
    same_refusal("y ~ z", saved_as(with_column(["u"] * 20 + [f"n{row}" for row in range(220)])))


def test_an_encoding_that_shows_late(monkeypatch):
    monkeypatch.setattr("bayesavg.io.text_chunks._HEAD_BYTES", 2000)
    text = table().assign(note="padding " * 12).to_csv(index=False).replace("east", "Zürich")
    streamed, _ = agreeing("y ~ g + a", saved_as(text.encode("cp1252")))
    assert "Zürich" in streamed._analysis.design.encoder.recipe.shapes.levels["g"]


def test_parquet_types_and_parts():
    data = table().assign(
        yes=lambda d: (d.b > 0).where(d.b.notna()), k=lambda d: d.k.astype("Int8")
    )
    data["g"] = pd.Categorical(data.g, ["north", "unused", "west", "gone", "east"])
    data["grade"] = pd.Categorical(np.arange(ROWS) % 3)
    data.index = pd.Index(np.arange(ROWS) % 7, name="day")
    streamed, _ = agreeing("y ~ . - k + C(k) + day", written(data, "parquet"))
    assert streamed._analysis.design.encoder.recipe.shapes.levels["g"][0] == "north"
    agreeing("y ~ C(g, ref='west') + C(g == 'east'):a", "data.parquet")
    os.mkdir("parts")
    for number, part in enumerate((table()[:130], table()[130:])):
        part.astype({"g": "category"}).to_parquet(f"parts/{number}.parquet", index=False)
    assert agreeing("y ~ .", "parts")[0].n_rows == ROWS - 7
    table()[["y"]].to_parquet("parts/2.parquet")
    with pytest.raises(ba.InputError, match="differs from the first part"):
        ba.fit("y ~ .", "parts")


@pytest.mark.parametrize(
    ("formula", "cell", "keywords"),
    [
        ("y ~ z", "oops", {}),
        ("y ~ sqrt(z)", "oops", {}),
        ("z ~ a", "oops", {}),
        ("y ~ z", "inf", {}),
        ("y ~ log(z)", "0", {}),
        ("y ~ a", "-1", {"weights": "z"}),
        ("y ~ C(g, ref='gone') + a", "1", {}),
        ("y ~ poly(z, 3)", "1", {}),
    ],
)
def test_a_fault_near_the_end_gives_the_same_message(formula, cell, keywords):
    same_refusal(formula, saved_as(with_column([*[1, 2] * 119, cell, 1])), **keywords)


def test_a_long_line_is_found_wherever_a_chunk_starts(monkeypatch):
    monkeypatch.setattr(limits, "CELLS_PER_CHUNK", 12)
    monkeypatch.setattr("bayesavg.io.delimited.SAMPLE_LINES", 12)
    for at in range(14, 19):
        rows = lines()[:20]
        rows[at] = "1," + rows[at]
        with pytest.raises(ba.InputError, match=f"line {at + 1} has more cells"):
            ba.fit("y ~ a", saved_as("".join(rows)))


def test_bad_files():
    totals = table().sum(numeric_only=True).to_frame().T
    whole = gzip.compress("".join(lines()).encode())
    for contents, message in (
        (pd.concat([table(), totals]).to_csv(index=False), "totals of the rows"),
        (whole[:-20], "cut short"),
        (with_column(["1"] * (ROWS - 1) + ["1,200"]), "decimal option"),
        (with_column(np.nan), "these columns are empty: 'z'"),
    ):
        with pytest.raises(ba.InputError, match=message):
            ba.fit("y ~ .", saved_as(contents))


@pytest.mark.parametrize(
    ("formula", "keywords", "why"),
    [
        ("y ~ bs(a, df=4)", {}, r"bs\(\) needs every row"),
        ("y ~ lag(a)", {}, r"lag\(\) needs every row"),
        ("y ~ f(a)", {"functions": {"f": lambda x: x - x.min()}}, r"f\(\) needs every row"),
        ("y ~ poly(scale(a), 2)", {}, "needs every row"),
        ("y ~ a", {"weights": "abs(center(w))"}, "needs every row"),
        ("y ~ a", {"weights": np.arange(ROWS)}, "an array of weights"),
        ("k ~ a", {"family": "poisson"}, "only linear fits"),
    ],
)
def test_what_cannot_stream_is_read_whole_or_refused(formula, keywords, why, room):
    path = written(table())
    with pytest.raises(ba.InputError, match=f"too large to read whole.*{why}"):
        ba.fit(formula, path, **keywords)
    room()
    fit = ba.fit(formula, path, **keywords)
    assert fit.coefficients().equals(ba.fit(formula, ba.read(path), **keywords).coefficients())


def test_after_the_fit_no_rows_are_needed():
    data = table()
    streamed, whole = agreeing("y ~ a + poly(b, 2) + g", written(data), weights="w")
    streamed.save("fit.bma")
    os.remove("data.csv")
    new = data[data.w > 0][10:14]
    for fit in (streamed, ba.load("fit.bma"), pickle.loads(pickle.dumps(streamed))):
        assert str(fit) == str(whole)
        same(fit.predict(new, of="observation"), whole.predict(new, of="observation"))
    fit = ba.load("fit.bma")
    changes = {"prior": "bic", "always": "g"}
    same(fit.refit(**changes).coefficients(0.9), whole.refit(**changes).coefficients(0.9), 1e-6)
    same(fit.sensitivity("bic").inclusion, whole.sensitivity("bic").inclusion)
    at = np.arange(5)
    np.testing.assert_allclose(fit.plot._spreads(at), whole.plot._spreads(at), rtol=1e-12)
    for needs_rows in (fit.predict, lambda: fit.refit(always="a:g")):
        with pytest.raises(ba.InputError, match="has changed or gone"):
            needs_rows()


def test_what_needs_the_rows_reads_them_again_if_they_fit(room):
    streamed, whole = agreeing("y ~ a + b + g", written(table()), weights="w")
    for step in (streamed.predict, streamed.plot.residuals, lambda: ba.loo(streamed)):
        with pytest.raises(ba.InputError, match="too large to read whole"):
            step()
    room()
    streamed.save("fit.bma")
    fit = ba.load("fit.bma")
    same(fit.data, whole.data)
    same(fit.predict(), whole.predict())
    assert ba.loo(fit).elpd == pytest.approx(ba.loo(whole).elpd)
    stacks = (ba.stack(["y ~ a", "y ~ b"], data) for data in ("data.csv", table()))
    np.testing.assert_allclose(*(each.weights for each in stacks))


def test_a_report_reads_no_rows_and_says_so(room, monkeypatch, tmp_path):
    monkeypatch.setattr("bayesavg.api.regression.report.render", drawn_nowhere)
    fit = ba.fit("y ~ a + g", written(table()))
    room()
    fit.report("report.html", sensitivity=False)
    page = (tmp_path / "report.html").read_text()
    assert f"{ROWS - 5} of {ROWS} rows were used" in page
    assert "plot of residuals is left out" in page
    assert not fit._call.table.is_in_memory


def drawn_nowhere(draw, _):
    draw(ax=Figure().subplots())
    return b"<svg></svg>"


@pytest.mark.parametrize(("free", "streams"), [(np.inf, False), (100_000, True)])
def test_a_file_that_is_easily_held_is_held(free, streams, monkeypatch):
    """Reading this one whole is put at 57 kB."""
    monkeypatch.setattr(limits, "STREAM_FROM_BYTES", 100_000)
    monkeypatch.setattr(memory, "free_memory", lambda: free)
    fit = ba.fit("y ~ k", written(table()))
    assert bool(fit._analysis.design.streamed) == streams
    if not streams:
        fit.save("fit.bma")
        os.remove("data.csv")
        assert len(ba.load("fit.bma").predict()) == ROWS


def manifest_of(path):
    with zipfile.ZipFile(path) as archive:
        return archive.read("manifest.json").decode()


def test_a_saved_fit_names_no_folder_but_those_below_it(room, tmp_path):
    os.makedirs("study/private")
    os.mkdir("elsewhere")
    fit = ba.fit("y ~ k", shutil.move(written(table()), "study/private"))
    room()
    fit.save("study/fit.bma")
    fit.save("elsewhere/fit.bma")
    assert tmp_path.name not in manifest_of("study/fit.bma")
    assert "private" not in manifest_of("elsewhere/fit.bma")
    os.rename("study", "moved")
    same(ba.load("moved/fit.bma").predict(), ba.fit("y ~ k", table()).predict())
    with pytest.raises(ba.InputError, match="has changed or gone"):
        ba.load("elsewhere/fit.bma").predict()
    os.rename("moved/private/data.csv", "elsewhere/data.csv")
    assert len(ba.load("elsewhere/fit.bma").data) == ROWS


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('{"path": "data.csv"}', '{"path": "../data.csv"}'),
        ('{"path": "data.csv"}', '{"path": "/data.csv"}'),
        ('{"path": "data.csv"}', '"data.csv"'),
        ('["frame", ', '["frame", "data.csv"], ["other", '),
        ('["streamed", ', '["other", '),
        ('["seed", ', '["checkpoint", "data.csv"], ["seed", '),
    ],
)
def test_loading_reads_no_other_file(old, new, room):
    ba.fit("y ~ k", written(table())).save("fit.bma")
    room()
    manifest = manifest_of("fit.bma")
    assert old in manifest
    with zipfile.ZipFile("fit.bma") as saved, zipfile.ZipFile("edited.bma", "w") as edited:
        for name in saved.namelist():
            is_manifest = name == "manifest.json"
            edited.writestr(name, manifest.replace(old, new) if is_manifest else saved.read(name))
    with pytest.raises(ba.InputError, match="is damaged"):
        ba.load("edited.bma")


def test_a_checkpoint_belongs_to_the_files_values():
    data = table()
    for _ in range(2):
        ba.fit("y ~ a + b", written(data), checkpoint="run")
    data.loc[200, "y"] += 0.0001
    with pytest.raises(ba.InputError, match="checkpoint"):
        ba.fit("y ~ a + b", written(data), checkpoint="run")


def test_command_line(capsys):
    path = saved_as(table().to_csv(index=False, sep=":"))
    run(["fit", path, "y ~ .", "--sep", ":", "--weights", "w", "--always", "a,k", "--json"])
    expected = ba.fit("y ~ .", table(), weights="w", always=["a", "k"]).inclusion.to_dict()
    assert json.loads(capsys.readouterr().out)["inclusion"] == pytest.approx(expected)


def test_memory_does_not_grow_with_the_rows(monkeypatch):
    monkeypatch.setattr(limits, "CELLS_PER_CHUNK", 30_000)
    peaks = []
    for copies in (50, 50, 500):
        path = written(
            table().iloc[np.tile(np.arange(ROWS), copies)].reset_index(drop=True), "parquet"
        )
        tracemalloc.start()
        ba.fit("y ~ .", path, workers=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.3 * peaks[1]


@pytest.mark.parametrize("seed", range(3))
def test_condensed_rows_give_the_same_polynomials(seed):
    x, state = np.sort(np.random.default_rng(seed).lognormal(5, 1, 3000)), {}
    for part in np.array_split(x, 30):
        transforms.condense(state, part, 6)
    np.testing.assert_allclose(transforms.poly(state, x, 6), transforms.poly({}, x, 6), atol=1e-9)
