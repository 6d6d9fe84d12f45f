"""A regression in a file: its call, the columns that it used, and what its search found.

Loading encodes the data again, which is quick, and checks that this gives the saved coefficients.
A fit that read its file in chunks saves what it kept of the rows. Loading reads no other file.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from bayesavg import priors
from bayesavg.api.regression.call import Call
from bayesavg.api.regression.fit import Fit
from bayesavg.api.running import RUN_KEYWORDS
from bayesavg.core.arrays import Ints
from bayesavg.core.blas import single_threaded_blas
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.io import archive
from bayesavg.io.formats import Options
from bayesavg.io.large import LargeFile
from bayesavg.io.output import FilePath
from bayesavg.priors.base import Prior
from bayesavg.priors.tabulated import DensityTable, tabulated
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.families.generalised import Generalised
from bayesavg.regression.formula import Design, column_names
from bayesavg.regression.formula.coding import Shapes
from bayesavg.regression.formula.design import Streamed
from bayesavg.regression.posterior import Averages, Errors, History, Posterior, Sample
from bayesavg.regression.preparation import set_up
from bayesavg.regression.search.problem import GError
from bayesavg.regression.space import Listed
from bayesavg.regression.streaming.passes import design_of, what_is_read

RECORDS: dict[str, type] = {
    **{name: getattr(priors, name) for name in priors.__all__},
    "DensityTable": DensityTable,
    "Posterior": Posterior,
    "Sample": Sample,
    "Averages": Averages,
    "Errors": Errors,
    "History": History,
    "GError": GError,
    "Listed": Listed,
    "Streamed": Streamed,
    "Shapes": Shapes,
    "LargeFile": LargeFile,
    "Options": Options,
}


def save(fit: Fit, path: FilePath) -> None:
    analysis, call = fit._analysis, fit._call
    space, problem = analysis.space, analysis.problem
    design, arrays, table = analysis.design, {}, call.table
    if design.streamed and isinstance(table, LargeFile):
        header = _needed_columns(call, table.header, design)
        table = replace(table, header=_without_absent_levels(header))
    else:
        table = _without_absent_levels(_needed_columns(call, call.frame, design))
        arrays = {name: values.set_axis(table.index) for name, values in call.arrays().items()}
    content = {
        "formula": call.formula,
        "frame": table,
        **({"streamed": design.streamed} if design.streamed else {}),
        "keywords": _keywords(call, analysis) | arrays,
        "defaults": {  # A later version's may differ.
            name: getattr(analysis, name)
            for name in ("prior", "model_prior")
            if getattr(call.choices, name) is None
        },
        "source": call.source,
        "narrowings": call.narrowings,
        "notices": fit.notices,
        "blocks": analysis.blocks.members,
        "space": {"required": space.required, "forbidden": space.forbidden, "listed": space.listed},
        "is_window": analysis.before_window is not None,
        "g": problem.scorer.g,
        "g_error": problem.g_error,
        "posterior": analysis.posterior,
        "coefficients": fit.coefficients()[["mean", "sd"]],
        "allows_for_wild_values": True,
    }
    archive.save(path, "regression", content, RECORDS)


def restore(content: Mapping[str, Any], functions: Mapping[str, Any] | None) -> Fit:
    if missing := [
        name for name in content["keywords"]["functions"] if name not in (functions or {})
    ]:
        raise InputError(
            f"This fit calls your own {quoted(missing)}, and a file holds no code. Open it from "
            f"Python with ba.load(path, functions={{{missing[0]!r}: ...}})."
        )
    call, design = _call_and_design(content, functions)
    rounding = _rounding(design)
    fit = Fit(_analysis(call, design, content), call, content["notices"])
    if "allows_for_wild_values" not in content and _has_wild_values(fit._analysis):
        return _fitted_again(call.changed(None, content["defaults"]))
    saved, found = content["coefficients"], fit.coefficients()
    slack = 1e-6 * (saved["sd"].replace(math.inf, 0) + saved["mean"].abs())
    slack += rounding.reindex(saved.index, fill_value=0)
    if not saved.index.equals(found.index) or ((saved["mean"] - found["mean"]).abs() > slack).any():
        cause = "Pass the very functions that it was made with." if functions else "Fit it again."
        raise InputError(f"The saved data no longer give the saved coefficients. {cause}")
    return fit


def _has_wild_values(analysis: Analysis) -> bool:
    shift = analysis.family.basis.shift if isinstance(analysis.family, Generalised) else None
    return shift is not None and bool(shift.any())


def _fitted_again(call: Call) -> Fit:
    fit = Fit.of(call)
    text = (
        "The data hold a wild value, which the version that saved this fit could mistake for "
        "separation. It has been fitted again."
    )
    fit.notices.append(Notice(text, "refitted"))
    return fit


def _call_and_design(
    content: Mapping[str, Any], functions: Mapping[str, Any] | None
) -> tuple[Call, Design]:
    """`ba.fit` takes paths to read and to write, which a file from a stranger must not supply."""
    table, keywords = content["frame"], content["keywords"] | {"functions": functions}
    is_streamed = isinstance(table, LargeFile) and isinstance(table.path, Path)
    if not (is_streamed or isinstance(table, pd.DataFrame)) or keywords.keys() & RUN_KEYWORDS:
        raise ValueError("its call is not one that is ever saved")
    call = Call.of(content["formula"], table, keywords)
    call = replace(call, source=content["source"], narrowings=content["narrowings"])
    if not is_streamed:
        return call, call.design()
    call.readings[what_is_read(plan := call.plan())] = content["streamed"]
    return call, design_of(plan, content["streamed"])


def _rounding(design: Design) -> "pd.Series[float]":
    """How far another machine may move each coefficient. After an exact fit that is many sds."""
    if streamed := design.streamed:
        ranges, size = np.append(1, streamed.sd[:-1]), abs(streamed.origin[-1]) + streamed.sd[-1]
    else:
        assert design.rows.y is not None
        ranges, size = np.append(1, np.ptp(design.rows.x, axis=0)), np.abs(design.rows.y).max()
    ranges[ranges == 0] = math.inf
    return pd.Series(1e-10 * size / ranges, ["Intercept", *design.encoder.columns])


def _analysis(call: Call, design: Design, content: Mapping[str, Any]) -> Analysis:
    choices = replace(call.choices, **content["defaults"])
    unhurried = replace(choices, settings=replace(choices.settings, max_hours=math.inf))
    with single_threaded_blas():
        whole, _ = set_up(design, unhurried, call.runner)
    space, posterior = replace(whole.space, **content["space"]), content["posterior"]
    tables = [posterior.sample.models, *([space.listed.models] if space.listed else [])]
    if content["blocks"] != whole.blocks.members or not _fit_together(
        tables, space.widths, posterior
    ):
        raise ValueError("its models do not match its terms")
    scorer = replace(whole.problem.scorer, g=content["g"])
    problem = replace(whole.problem, space=space, scorer=scorer, g_error=content["g_error"])
    before_window = replace(space, listed=None) if content["is_window"] else None
    return replace(whole, problem=problem, before_window=before_window).knowing(posterior)


def _fit_together(tables: Sequence[Ints], widths: Ints, posterior: Posterior) -> bool:
    """Kernels trust their indices, so those from a file are checked first."""
    in_range = (
        each.dtype == np.int64 and np.isin(each, np.arange(-1, len(widths))).all()
        for each in tables
    )
    return all(in_range) and posterior.inclusion.shape == widths.shape


def _needed_columns(call: Call, whole: pd.DataFrame, design: Design) -> pd.DataFrame:
    """No column that the fit did not use is saved. One that `- name` removes is kept empty."""
    frame = whole.loc[:, whole.columns.isin(design.sources)]
    removed = column_names(call.formula).intersection(whole.columns) - design.sources
    blanks = pd.DataFrame(math.nan, frame.index, sorted(removed))
    return pd.concat([frame, blanks], axis=1) if removed else frame


def _without_absent_levels(frame: pd.DataFrame) -> pd.DataFrame:
    """Some rows of a larger table still carry the names of all its categories."""

    def pruned(labels: Any) -> Any:
        is_categorical = isinstance(labels.dtype, pd.CategoricalDtype)
        return pd.CategoricalIndex(labels).remove_unused_categories() if is_categorical else labels

    frame, index = frame.copy(deep=False), frame.index
    for name in frame.select_dtypes("category"):
        frame[name] = pruned(frame[name]).array
    levels = [pruned(index.get_level_values(level)) for level in range(index.nlevels)]
    frame.index = pd.MultiIndex.from_arrays(levels) if index.nlevels > 1 else levels[0]
    return frame


def _keywords(call: Call, analysis: Analysis) -> dict[str, Any]:
    choices = call.choices
    return {
        **call.keywords,
        "prior": _storable(choices.prior),
        "model_prior": _storable(choices.model_prior),
        "functions": sorted(analysis.design.own_functions),
    }


def _storable(prior: Prior | None) -> Prior | str:
    if prior is None:
        return "auto"
    if type(prior) not in RECORDS.values():
        raise InputError(
            f"The prior {type(prior).__name__} is a class of your own, and a file holds no code. "
            "Write it as a prior from ba.priors, such as DensityOnG."
        )
    return tabulated(prior) if isinstance(prior, priors.DensityOnG) else prior
