"""`Fit.report`: one page that holds an analysis from its findings to its methods."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bayesavg.api.arguments import checked_level
from bayesavg.api.regression import methods, summary
from bayesavg.api.regression.findings import findings
from bayesavg.api.regression.fit import Fit
from bayesavg.api.regression.reproduction import python_call
from bayesavg.api.regression.sensitivity import Sensitivity, vary_priors
from bayesavg.core.errors import InputError, quoted
from bayesavg.io.output import FilePath, check_writable, replacing
from bayesavg.plots.files import render
from bayesavg.regression.search.dispatch import takes_at_most
from bayesavg.regression.streaming.passes import FIRST_DROPPED
from bayesavg.report.document import Notes, Table
from bayesavg.report.page import Code, Paragraph, Part, Picture, page

_MODELS = 10
_LEAST_TERMS, _MOST_TERMS, _NOTABLE = 20, 45, 0.01
_QUICK_SECONDS, _ROUGH_PRECISION, _FEWEST_STEPS = 1.0, 0.02, 2048


def write_report(
    fit: Fit, path: FilePath, level: float, sensitivity: bool, command: str = ""
) -> None:
    """`command` is the command line that made the fit, if one did."""
    check_writable(path)
    coefficients = fit.coefficients(checked_level(level))
    terms = _terms_to_show(fit)
    count = terms or _MOST_TERMS
    parts = summary.parts(
        fit._analysis, coefficients, fit.models(_MODELS), level, False, fit.notices, count
    )
    verdict, robustness = _robustness(fit, count) if sensitivity else ([], [])
    paragraph, references = methods.describe(fit)
    plot = fit.plot
    chapters: dict[str, list[Part]] = {
        "Warnings": [Notes("", parts.warnings.notes)],
        "Findings": [
            Notes("", [*findings(fit, coefficients, level), *verdict]),
            Paragraph("These are associations, within the models tried. They do not show causes."),
        ],
        "Terms": [
            parts.terms,
            parts.sets,
            _figure(
                partial(plot.inclusion, terms), "The probability that each term is in the model."
            ),
        ],
        "Coefficients": [
            parts.coefficients,
            _figure(partial(plot.forest, terms, level), "Coefficients averaged over the models."),
        ],
        "Models": [
            parts.models,
            _figure(
                partial(plot.models, terms=terms),
                "The terms of the most probable models. Each model is a column, as wide as its "
                "probability.",
            ),
            _figure(plot.sizes, "The number of terms in the model, before and after the data."),
        ],
        "Robustness": robustness,
        "Diagnostics": [parts.facts, *_diagnostics(fit)],
        "Data": _data(fit, parts.notices),
        "Methods": [Paragraph(paragraph), Notes("References", references)],
        "Reproducing it": [*([Code(command)] if command else []), Code(python_call(fit._call))],
    }
    with replacing(path) as stream:
        stream.write(
            page(summary.title(fit._analysis), chapters).encode(errors="xmlcharrefreplace")
        )


def _terms_to_show(fit: Fit) -> int | None:
    """None for all. Among very many, those with next to no probability would only fill pages."""
    if len(fit.inclusion) <= _MOST_TERMS:
        return None
    return int(np.clip((fit.inclusion >= _NOTABLE).sum(), _LEAST_TERMS, _MOST_TERMS))


def _figure(draw: Callable[..., Any], caption: str) -> Part:
    """Nothing, where the fit gives a plot nothing to show."""
    try:
        return Picture(render(draw, "svg"), caption)
    except InputError:
        return Paragraph("")


def _robustness(fit: Fit, terms: int) -> tuple[list[str], list[Part]]:
    if fit.n_models == 1 and fit.search.method == "exact":
        return [], []
    try:
        check = _quick_sensitivity(fit)
    except InputError as error:
        return [], [Paragraph(f"The usual other priors could not be tried. {error}")]
    own = [notice for notice in check.notices if notice not in fit.notices]
    figure = _figure(
        partial(check.plot.inclusion, terms),
        "Each term's inclusion probability under each choice of prior.",
    )
    return [check.verdict()], [
        Paragraph(check.verdict()),
        Notes("Warnings", [notice for notice in own if notice.doubtful]),
        Notes("Notices", [notice for notice in own if not notice.doubtful]),
        *check.tables(terms),
        figure,
    ]


def _quick_sensitivity(fit: Fit) -> Sensitivity:
    """Where a search is long, the refits sample, and only as finely as a check needs."""
    analysis, search = fit._analysis, {}
    is_quick = fit.search.method == "exact" and takes_at_most(
        _QUICK_SECONDS, analysis.space, analysis.family.dimensions
    )
    if not is_quick and analysis.space.listed is None:
        precision = max(_ROUGH_PRECISION, analysis.problem.settings.precision)
        search = {"search": "tempered", "precision": precision}
    # Among thousands of terms, a sampler's first round is far longer than that precision needs.
    hurry = max(fit.search.steps // 8, _FEWEST_STEPS) if search and fit.search.steps else None
    return vary_priors(fit, None, None, search, hurry)


def _diagnostics(fit: Fit) -> list[Part]:
    sign = "A curve in their means" + ", or a fan," * (fit.family in ("gaussian", "gamma"))
    caption = f"Residuals against fitted values. {sign} suggests that the models miss something."
    no_rows = Paragraph(
        "The plot of residuals is left out: the file was read in chunks, and the fit kept no rows. "
        "Where they fit in memory, fit.plot.residuals() or --plot residuals.png draws it."
    )
    return [
        no_rows if fit._analysis.design.streamed else _figure(fit.plot.residuals, caption),
        _figure(fit.plot.convergence, "How the sampler's estimates settled."),
    ]


def _data(fit: Fit, notices: Notes) -> list[Part]:
    design = fit._analysis.design
    if design.n_rows == design.n_given:
        return [Paragraph(f"All {design.n_rows:,} rows were used."), notices]
    if design.streamed:
        gaps = design.streamed.first_dropped
        shown, index = gaps.index.to_numpy(), None
    else:
        frame, shown = fit._call.frame, np.flatnonzero(~design.rows.complete)[:FIRST_DROPPED]
        gaps, index = (
            frame.iloc[shown].loc[:, frame.columns.isin(design.sources)].isna(),
            frame.index,
        )
    causes = [quoted(gaps.columns[row], 5) or "(see the notices)" for row in gaps.to_numpy()]
    cells = pd.DataFrame({"missing": causes}, pd.Index(shown + 1, name="row"))
    if index is not None and not index.equals(pd.RangeIndex(len(index))):
        cells.insert(0, "label", list(map(str, index[shown])))
    legend = "Rows count from 1, without any header or empty lines."
    legend += f" These are the first {len(shown)}." * (len(shown) < design.n_given - design.n_rows)
    used = Paragraph(f"{fit.n_rows:,} of {design.n_given:,} rows were used.")
    return [used, notices, Table("Rows dropped", cells, legend)]
