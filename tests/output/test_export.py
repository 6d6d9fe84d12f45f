import csv
import html
import io
import math
import re
from xml.etree import ElementTree

import openpyxl
import pandas as pd
import pytest
import reference
from markdown_it import MarkdownIt

import bayesavg as ba
from bayesavg.cli import run

NAMES = ["a_b & 50%", "<script>", "=1+1", "$x$", "[|*\\#", "<r>x</r>", "@größe", "http://a.b"]


@pytest.fixture
def table():
    values = {"=mean": [1 / 3, -2.5e-9, math.nan, math.inf, 0.0, 1e15, 7.0, 8.0], "size": range(8)}
    return pd.DataFrame(values, pd.Index(NAMES, name="term"))


def test_markdown_renders_the_names_as_they_are(table):
    page = MarkdownIt().enable("table").render(ba.export(table))
    cells = re.findall(r"<t[dh][^>]*>(.*?)</t[dh]>", page)
    assert not any("<" in each for each in cells)
    assert [html.unescape(each) for each in cells[3::3]] == NAMES
    assert cells[4:12:3] == ["0.3333", "-2.500e-09", ""]


def test_latex_escapes_text_and_sets_numbers_as_mathematics(table):
    assert ba.export(table[:5], format="latex", digits=2).splitlines() == [
        r"\begin{tabular}{lrr}",
        r"\toprule",
        r"term & =mean & size \\",
        r"\midrule",
        r"a\_b \& 50\% & $0.33$ & $0$ \\",
        r"\textless{}script\textgreater{} & $-2.5 \times 10^{-9}$ & $1$ \\",
        r"=1+1 &  & $2$ \\",
        r"\$x\$ & $\infty$ & $3$ \\",
        r"{[}\textbar{}{*}\textbackslash{}\# & $0$ & $4$ \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


def test_csv_keeps_every_digit_and_starts_no_formula(table, tmp_path):
    ba.export(table, tmp_path / "t.csv")
    header, *rows = csv.reader(io.StringIO((tmp_path / "t.csv").read_text("utf-8-sig")))
    assert header == ["term", "'=mean", "size"]
    assert [row[0] for row in rows] == [f"'{n}" if n[0] in "=@" else n for n in NAMES]
    assert [float(row[1]) for row in rows[:2]] == [1 / 3, -2.5e-9]


def test_a_workbook_holds_text_as_text_and_numbers_as_numbers(table, tmp_path):
    ba.export(table, tmp_path / "t.XLSX")
    sheet = openpyxl.load_workbook(io.BytesIO((tmp_path / "t.XLSX").read_bytes())).active
    assert [(c.value, c.data_type, c.hyperlink) for c in sheet["A"][1:]] == [
        (name, "s", None) for name in NAMES
    ]
    assert [c.value for c in sheet["B"][:5]] == [
        "=mean",
        pytest.approx(1 / 3),
        -2.5e-9,
        None,
        "inf",
    ]


def test_a_model_is_written_as_its_terms():
    fit = ba.fit("SO2 ~ temp + mfgfirms", "usair")
    assert ba.export(fit.models(1)[["terms", "size"]], format="csv").split() == [
        *("terms,size", "temp", "+", "mfgfirms,2")
    ]


@pytest.mark.parametrize(
    ("name", "message"),
    [("t.doc", "End its name in one of"), ("no/t.csv", "there is no folder"), ("", "a folder")],
)
def test_bad_paths(table, tmp_path, name, message):
    with pytest.raises(ba.InputError, match=message):
        ba.export(table, tmp_path / name, format=None if name else "csv")
    assert not list(tmp_path.iterdir())


def test_the_command_writes_tables_and_plots(awkward, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    awkward.to_csv("d.csv", index=False)
    outputs = ["--table", "t.csv", "--table", "t.tex", "--plot", "a.pdf", "--plot", "models=b.png"]
    assert run(["fit", "d.csv", "y ~ .", "--level", "0.9", *outputs]) == 0
    expected = ba.fit("y ~ .", "d.csv").coefficients(0.9)
    assert pd.read_csv("t.csv", index_col=0).to_numpy() == pytest.approx(expected.to_numpy())
    assert r"a\_b \& 50\%" in (tmp_path / "t.tex").read_text()
    assert (tmp_path / "a.pdf").read_bytes().startswith(b"%PDF")
    assert (tmp_path / "b.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--report", "no/r.html"], "there is no folder"),
        (["--save", "."], "a folder"),
        (["--table", "./d.csv"], "is being read"),
        (["--save", "a", "--report", "a"], "two results"),
        (["--table", "t.txt"], "Cannot tell the format"),
        (["--plot", "forrest=a.png"], "Did you mean 'forest'"),
        (["--plot", "a.gif"], ".pdf, .png or .svg"),
    ],
)
def test_outputs_are_checked_before_the_data_are_read(
    options, message, tmp_path, monkeypatch, capsys
):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "d.csv").write_text("no table")
    assert run(["fit", "d.csv", "y ~ x", *options]) == 2
    assert message in capsys.readouterr().err
    assert [path.read_text() for path in tmp_path.iterdir()] == ["no table"]


def test_latex_spells_the_signs_that_pdflatex_lacks():
    text = ba.export(pd.Series({"NO₂ ≥ 40 μg": 1}), format="latex")
    assert r"NO\textsubscript{2} $\geq$ 40 $\mu$g & $1$" in text


def test_plots_follow_the_options_about_new_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    veteran = pd.read_csv(reference.DATA / "veteran.csv")
    veteran.to_excel("old.xlsx", sheet_name="trial", index=False)
    veteran[:2].to_excel("new.xlsx", index=False)
    command = ["fit", "old.xlsx", "Surv(time, status) ~ karno", "--family", "cox", "--level", "0.8"]
    options = ["--sheet", "trial", "--predict", "new.xlsx", "--plot", "survival=s.svg"]
    assert run([*command, *options]) == 0
    texts = set(ElementTree.parse("s.svg").getroot().itertext())
    assert {"Row 1", "Row 2", "80% pointwise bands"} <= texts
