"""Finds the models among the arguments of `bayesavg compare`."""

import os
import re
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bayesavg.api.predictive import inputs
from bayesavg.core.errors import InputError, Notice, quoted
from bayesavg.io import chain_files
from bayesavg.io.draws import BINARY_SUFFIXES
from bayesavg.io.frames import as_frame

_CHAIN_NUMBER = re.compile(r"[-_.]?(chain)?[-_.]?\d+$")

Models = tuple[dict[str, Any], list[Notice]]


def by_model(sources: Sequence[str]) -> dict[str, list[Any]]:
    """The files of each model. CmdStan's chains go together if they share a program and data."""
    named, loose = [], []
    for text in sources:
        name, separator, listed = text.partition("=")
        if separator and not os.path.exists(text):
            named.append((name, chain_files.paths_of(listed.split(","))))
        else:
            loose += chain_files.paths_of(text)
    if missing := [str(path) for path in loose if not os.access(path, os.R_OK) or path.is_dir()]:
        raise InputError(f"Cannot read {quoted(missing)}: name files that you may read.")
    loose = [path for path in loose if not chain_files.is_pooled_coda(path)] or loose
    claimed = {
        c
        for path in loose
        if chain_files.is_coda_index(path)
        for c in chain_files.coda_chains(path)
    }
    groups: dict[object, list[Path]] = {}
    for path in dict.fromkeys(path for path in loose if path not in claimed):
        groups.setdefault(_run_of(path), []).append(path)
    short = [_short_name(paths) for paths in groups.values()]
    for name, paths in zip(short, groups.values(), strict=True):
        named.append((name if short.count(name) == 1 else str(paths[0]), paths))
    if len(models := dict(named)) < len(named):
        raise InputError("Two models have one name. Name each, as in a=first.nc b=second.nc.")
    return models


def _run_of(path: Path) -> object:
    settings = {} if path.suffix.lower() in BINARY_SUFFIXES else chain_files.stan_settings(path)
    if "model" not in settings:
        return path
    # The first setting called "file" is the data's.
    return settings["model"], settings.get("file"), settings["header"], path.parent


def _short_name(paths: list[Path]) -> str:
    stem = paths[0].stem if len(paths) == 1 else _CHAIN_NUMBER.sub("", paths[0].stem)
    if chain_files.is_coda_index(paths[0]):
        stem = re.sub(r"(?i)[-_.]?(coda)?[-_.]?index$", "", stem)
    return stem or paths[0].resolve().parent.name


def load(
    paths: dict[str, list[Any]], variable: inputs.Names, axes: str | None, reading: dict[str, Any]
) -> Models:
    if len(paths) == 1 and variable is None and axes is None:
        found = _table_of_models(next(iter(paths.values())), reading)
        if found is not None:
            return found
    models: dict[str, Any] = {}
    notices = []
    for name, own in paths.items():
        with inputs.naming_model(name):
            if _is_saved(own[0]):
                from bayesavg.api.saving import load as load_saved

                if not inputs.is_fit(fit := load_saved(own[0])):
                    raise InputError("Only a saved regression can be compared.")
                models[name] = fit
            else:
                models[name] = inputs.pointwise_draws(own, variable=variable, axes=axes, **reading)
        if len(own) > 1:
            notices.append(Notice(f"The chains of {name!r} are {quoted(own, 8)}.", "chains"))
    return models, notices


def _is_saved(path: Path) -> bool:
    if not zipfile.is_zipfile(path):
        return path.suffix.lower() == ".bma"
    with zipfile.ZipFile(path) as archive:
        return "manifest.json" in archive.namelist()


def _table_of_models(paths: list[Path], reading: dict[str, Any]) -> Models | None:
    """A lone table holds a column for each model, unless its names show that it holds draws."""
    path = paths[0]
    if len(paths) > 1 or path.suffix.lower() in BINARY_SUFFIXES or _is_saved(path):
        return None
    if chain_files.stan_settings(path) or chain_files.is_coda_index(path):
        return None
    whole = chain_files.read_table(path, **reading)
    variables = {name.casefold() for name in chain_files.group_elements(list(whole.columns))}
    if variables & {*inputs.USUAL_NAMES["log_likelihood"], *chain_files.CHAIN_COLUMNS}:
        return None
    return _by_column(whole, repr(path.name))


def from_standard_input(reading: dict[str, Any]) -> Models:
    return _by_column(as_frame("-", **reading), "standard input")


def _by_column(whole: pd.DataFrame, source: str) -> Models:
    frame = chain_files.without_counters(whole)
    if frame.empty:
        raise InputError(f"There are no log predictive densities in {source}.")
    text = f"Each column of {source} is read as one model's log predictive densities."
    if dropped := [name for name in whole if name not in frame]:
        text += f" Left out, as labels or remarks: {quoted(dropped)}."
    return dict(zip(frame.columns, chain_files.numbers_in(frame).T, strict=True)), [
        Notice(text, "layout")
    ]


def fit_formulas(
    sources: Sequence[str], keywords: dict[str, Any], reading: dict[str, Any]
) -> Models:
    from bayesavg.api.predictive.stack import fit_each
    from bayesavg.regression.formula import column_names

    if len(sources) > 1 or not (formulas := keywords.pop("formula", None)):
        raise InputError("The options for regressions need one data file, and a --formula or more.")
    return fit_each(formulas, as_frame(sources[0], column_names(formulas), **reading), **keywords)
