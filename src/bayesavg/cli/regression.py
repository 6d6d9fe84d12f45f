"""A regression as the command line describes it, for `fit` and for `sensitivity`."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import asdict, replace
from typing import Any

import pandas as pd

from bayesavg.api.regression import fitting
from bayesavg.api.regression.fit import Fit
from bayesavg.cli.options import FileOptions, ModelOptions, SearchOptions
from bayesavg.core.errors import InputError
from bayesavg.core.text import split_terms
from bayesavg.io.frames import as_frame
from bayesavg.io.large import header_of, open_table
from bayesavg.regression.formula import column_names


class Regression:
    def __init__(
        self,
        data: str,
        formulas: list[str],
        model: ModelOptions | None,
        search: SearchOptions | None,
        files: FileOptions | None,
    ) -> None:
        self._name, self._formulas = os.path.basename(data), formulas
        model, search, self._files = (
            model or ModelOptions(),
            search or SearchOptions(),
            files or FileOptions(),
        )
        self._options = model, search, self._files
        self._path = data
        self._table = open_table(data, column_names(formulas), **asdict(self._files))
        self.settings = asdict(model) | asdict(search)
        self.settings["always"] = [term for text in model.always for term in self.terms(text)]
        for name in ("together", "exclusive"):
            self.settings[name] = [self.terms(text) for text in self.settings[name]]

    def new_rows(self, path: str, sheet: str | None) -> pd.DataFrame:
        """The data's sheet is no guide to another workbook's."""
        if path == self._path == "-":
            raise InputError("Standard input can be read only once. Give --predict a file.")
        sheet = self._files.sheet if sheet is None and path == self._path else sheet
        files = replace(self._files, sheet=sheet)
        return as_frame(path, column_names(self._formulas), **asdict(files))

    def terms(self, text: str) -> list[str]:
        return split_terms(text, header_of(self._table).columns)

    def fit(self, run: Mapping[str, Any]) -> Fit:
        formula = self._formulas if len(self._formulas) > 1 else self._formulas[0]
        fitted = fitting.fit(formula, self._table, **self.settings, **run)
        if self._name != "-" and self._files == FileOptions():
            fitted._call = replace(fitted._call, source=self._name)
        return fitted

    def command(self, **more: Any) -> str:
        """The options that bear on the numbers, as they would be typed."""
        given = {
            name: value
            for options in self._options
            for name, value in asdict(options).items()
            if name == "seed" or value != getattr(type(options)(), name)
        }
        words = ["bayesavg", "fit", self._name, *self._formulas]
        for name, value in (given | more).items():
            flag = f"--{name.replace('_', '-')}"
            if value is not None:
                values = value if isinstance(value, list) else [value]
                words += [flag if each is True else f"{flag}={each}" for each in values]
        return shlex.join(words)
