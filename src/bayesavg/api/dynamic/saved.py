"""A dynamic average in a file: its request, the columns that it used, and the filters' state."""

import math
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from bayesavg.api.dynamic.history import History
from bayesavg.api.dynamic.result import DynamicFit
from bayesavg.api.dynamic.study import Request, Study
from bayesavg.core.tasks import Runner
from bayesavg.forecasts.dynamic.averages import Average
from bayesavg.forecasts.dynamic.filtering import Checkpoint, Problem, Run
from bayesavg.forecasts.dynamic.kernel import Tallies
from bayesavg.forecasts.dynamic.settings import Settings
from bayesavg.forecasts.dynamic.tallies import tally_widths
from bayesavg.io import archive
from bayesavg.io.output import FilePath
from bayesavg.regression.formula import column_names

RECORDS: dict[str, type] = {
    each.__name__: each for each in (Request, Settings, History, Run, Tallies, Checkpoint)
}


def save(study: Study, path: FilePath) -> None:
    """No column that the fit did not use is saved. One that `- name` removes is kept empty."""
    history = study.history
    used = {*study.design.sources, history.date}
    removed = column_names(study.request.formula).intersection(history.frame.columns) - used
    frame = history.frame.loc[:, history.frame.columns.isin(used | removed)]
    content = {
        "request": study.request,
        "history": replace(history, frame=frame.assign(**dict.fromkeys(removed, math.nan))),
        "runs": study.average.runs,
        "allows_for_youth": True,
    }
    archive.save(path, "dynamic", content, RECORDS)


def restore(content: Mapping[str, Any], functions: object) -> DynamicFit:
    request, history, runs = content["request"], content["history"], content["runs"]
    given = asdict(request.settings)
    if request.settings.rule == "known":
        given["variance_forgetting"] = None
    request = replace(request, settings=Settings.of(given))
    if history.times is not None and len(history.times) != len(history.frame):
        raise ValueError("its dates do not match its rows")
    design = request.encode(history)
    problem = request.pose(design)
    if len(runs) != len(request.settings.grid) or not all(_fits(run, problem) for run in runs):
        raise ValueError("its filters do not match its data")
    average, runner = Average(problem, runs), Runner.of(None, True)
    if request.settings.horizon > 1 and "allows_for_youth" not in content:
        average = Average.of(problem, runner)  # The saved early intervals are too narrow.
    return DynamicFit(Study(request, history, design, average), runner)


def _fits(run: Run, problem: Problem) -> bool:
    """Kernels trust the shapes of their arrays, so those from a file are checked first."""
    (rows, columns), kept = problem.series.x.shape, run.checkpoint
    arrays = [*run.tallies, run.log_weights, *(kept.states if kept else ())]
    shapes = [*((rows, width) for width in tally_widths(columns)), (len(problem.models),)]
    return (
        [each.shape for each in arrays] == [*shapes, *(problem.state_shapes if kept else ())]
        and all(each.dtype == np.float64 for each in arrays)
        and (kept is None or (isinstance(kept.step, int) and kept.step == problem.settled))
    )
