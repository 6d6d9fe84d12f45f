import base64
import html
import re
import shlex
import shutil
from xml.etree import ElementTree

import naive
import pandas as pd
import pytest
import reference

import bayesavg as ba
from bayesavg.cli import run


def written(fit, folder, **options):
    fit.report(folder / "r.html", **options)
    return (folder / "r.html").read_text(encoding="utf-8")


def code_in(page):
    return [html.unescape(each) for each in re.findall(r"<code>(.*?)</code>", page, re.DOTALL)]


def test_in_a_browser(awkward, tmp_path):
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs Chromium on the PATH")
    from playwright.sync_api import sync_playwright

    awkward.iloc[7, 1] = None
    written(ba.fit("y ~ .", awkward), tmp_path)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=chromium).new_page()
        requests, complaints = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("console", lambda message: complaints.append(message.text))
        page.goto((tmp_path / "r.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [page.url]
        assert not complaints
        assert page.locator("script").count() == 0
        assert page.locator("#terms tbody td:first-child").all_inner_texts() == [*awkward][:5]
        assert page.locator("#data tbody td").all_inner_texts() == ["8", "'<script>'"]
        widths = page.evaluate("[...document.images].map(image => image.naturalWidth)")
        assert len(widths) == 6
        assert min(widths) > 0
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_names_stay_text_in_the_figures(awkward, tmp_path):
    page = written(ba.fit("y ~ .", awkward), tmp_path, sensitivity=False)
    picture = ElementTree.fromstring(base64.b64decode(re.search('base64,([^"]*)', page)[1]))
    assert set(awkward.columns[:5]) <= set(picture.itertext())
    assert "Robustness" not in page


def test_the_findings_quote_the_fit(tmp_path):
    fit = ba.fit("log(SO2) ~ temp + precip + log(precip) + popn", "usair", prior="g(41)")
    page = html.unescape(written(fit, tmp_path, level=0.9))
    mean, lower, upper = fit.coefficients(0.9).loc["temp", ["mean", "lower", "upper"]]
    assert f"change of {mean:.3g} in log(SO2) (90% interval {lower:.3g} to {upper:.3g})" in page
    assert "more of precip" not in page
    assert f"popn ({fit.inclusion['popn']:.0%})" in page
    assert "a g-prior (Zellner 1986) with g = 41." in page
    assert "<li>Zellner, A. (1986)." in page
    assert fit.sensitivity().verdict() in page


def test_the_code_shown_makes_the_same_fit(tmp_path):
    data = naive.simulate(0, 60, 40)
    options = {"model_prior": ba.priors.Poisson(2), "always": "x3", "precision": 0.02, "seed": 5}
    fit = ba.fit("y ~ .", data, together=["x5", "x6"], **options).given(excluded="x1")
    page, names = written(fit, tmp_path), {"data": data}
    exec(code_in(page)[0], names)
    assert str(names["fit"]) == str(fit)
    assert "tempered Gibbs sampling (Zanella and Roberts 2019), with seed 5" in page


def test_one_command_goes_from_a_workbook_to_a_report(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    with pd.ExcelWriter("my data.xlsx") as book:
        pd.DataFrame({"note": ["see the next sheet"]}).to_excel(book, sheet_name="notes")
        naive.simulate(0, 40, 4).to_excel(book, sheet_name="rows", index=False, startrow=2)
    options = ["--sheet", "rows", "--always", "x1", "--prior", "g(9)", "--given", "x2"]
    assert (
        run(["fit", str(tmp_path / "my data.xlsx"), "y ~ .", *options, "--report", "r.html"]) == 0
    )
    printed, page = capsys.readouterr().out, (tmp_path / "r.html").read_text(encoding="utf-8")
    assert str(tmp_path) not in page
    assert run(shlex.split(code_in(page)[0])[1:]) == 0
    assert capsys.readouterr().out == printed


def test_a_cox_report(tmp_path):
    fit = ba.fit("Surv(time, status) ~ karno + age", reference.DATA / "veteran.csv", family="cox")
    page = written(fit, tmp_path)
    assert f"karno goes with a hazard ratio of {fit.ratios()['ratio']['karno']:.3g}" in page
    assert "BIC (Schwarz 1978; Volinsky and Raftery 2000), with n = 128 events" in page


def test_warnings_come_first(tmp_path):
    with pytest.warns(ba.ReliabilityWarning):
        fit = ba.fit("y ~ .", naive.simulate(1, 30, 3).assign(y=lambda d: d.x0 + d.x1))
    page = written(fit, tmp_path, sensitivity=False)
    assert page.index("The fit is exact") < page.index("<h2>Findings")
