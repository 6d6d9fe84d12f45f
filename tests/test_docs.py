"""Runs the examples in the README and the manual. A text block after one is part of its output."""

import re
import shlex
from pathlib import Path

import pytest
from matplotlib import pyplot

from bayesavg.cli import run

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text, names, previous = page.read_text(encoding="utf-8"), {}, None
    for language, code in re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            pyplot.close("all")
        if (previous, language) == ("python", "text"):
            assert code in capsys.readouterr().out
        previous = language
        for line in code.replace("\\\n", " ").splitlines() if language == "sh" else ():
            if line.startswith("bayesavg "):
                assert run(shlex.split(line, comments=True)[1:]) == 0, line
    for link in re.findall(r"\]\((?!http)([^)#]+)", text):
        assert (page.parent / link).exists(), link
