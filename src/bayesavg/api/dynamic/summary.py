"""What `print` shows of a dynamic average."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from bayesavg.api.dynamic.backtest import own_errors, scores
from bayesavg.api.dynamic.study import Study
from bayesavg.io.dates import show_date
from bayesavg.report.document import Document, Facts, Table
from bayesavg.report.numbers import cell, probability


def summarise(study: Study, models: pd.DataFrame) -> Document:
    listed = {"probability": models["probability"].map(probability)}
    listed["terms"] = models["terms"].map(cell)
    sections = [
        Facts(_facts(study)),
        _terms(study),
        Table.of("Coefficients after the last row", latest_coefficients(study)),
        Table("Most probable models after the last row", pd.DataFrame(listed)),
        _grid(study),
        _scores(study),
    ]
    return Document.of("Dynamic model averaging", sections, study.notices())  # type: ignore[arg-type]


def latest_coefficients(study: Study) -> pd.DataFrame:
    mean, sd = study.average.coefficients
    return pd.DataFrame({"mean": mean[-1], "sd": sd[-1]}, list(study.design.columns))


def _facts(study: Study) -> dict[str, str]:
    formula, settings, axis = study.request.formula, study.request.settings, study.history.axis
    count = int((~np.isnan(study.average.forecasts.mean)).sum())
    span = "" if study.history.times is None else f", {show_date(axis[0])} to {show_date(axis[-1])}"
    rule = f"{settings.rule}, forgetting {settings.variance_forgetting:g}"
    ready = study.average.problem.start.ready
    return {
        "Formula": formula if isinstance(formula, str) else "; ".join(formula),
        "Rows": f"{len(axis):,}{span}; {count:,} with a forecast",
        "Warm-up": f"the first {ready:,} row(s), which get no forecast" if ready else "none",
        "Models": f"{len(study.average.problem.models):,}",
        "Horizon": f"{settings.horizon:,}",
        "Forgetting": f"coefficients {_listed(settings.coefficient_forgetting)}; "
        f"models {_listed(settings.model_forgetting)}",
        "Variance": f"known, {settings.variance:g}" if settings.rule == "known" else rule,
    }


def _listed(factors: Sequence[float]) -> str:
    return ", ".join(f"{each:g}" for each in factors)


def _terms(study: Study) -> Table:
    inclusion = study.average.inclusion
    since = inclusion[min(study.average.problem.start.ready, len(inclusion) - 1) :]
    columns = {"latest": since[-1], "mean": since.mean(axis=0)}
    columns |= {"least": since.min(axis=0), "greatest": since.max(axis=0)}
    table = pd.DataFrame(columns, [term.label for term in study.design.terms])
    return Table("Inclusion probabilities over time", table.map(probability))


def _grid(study: Study) -> Table:
    table = pd.DataFrame(study.request.settings.grid, columns=["coefficients", "models"])
    table = table.map("{:g}".format).set_index("coefficients")
    table["probability"] = [*map(probability, study.average.grid_probability[-1])]
    return Table("Forgetting factors after the last row", table if len(table) > 1 else table[:0])


def _scores(study: Study) -> Table:
    found = own_errors(study)
    rows = ~np.isnan(found["averaging"][1])
    table = scores(found, rows).astype(object).map(cell) if rows.any() else pd.DataFrame()
    return Table("Out-of-sample scores", table, "log_score is the sum of the log densities.")
