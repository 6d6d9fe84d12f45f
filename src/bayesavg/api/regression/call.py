"""A call to `ba.fit`: checked, carried out, and kept so that it can be made again."""

import math
from collections.abc import Hashable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from bayesavg.api import arguments
from bayesavg.api.running import RUN_KEYWORDS, resuming
from bayesavg.core.arrays import Ints
from bayesavg.core.blas import single_threaded_blas
from bayesavg.core.checks import number_between, one_of, whole_number
from bayesavg.core.errors import InputError, Notice, unknown_name
from bayesavg.core.passes import NotStreamableError
from bayesavg.core.tasks import Runner
from bayesavg.io.frames import frame_from_arrays
from bayesavg.io.large import LargeFile, header_of, open_table, rows_of
from bayesavg.io.output import FilePath
from bayesavg.priors import spelling
from bayesavg.priors.coefficients import DensityOnG
from bayesavg.priors.tabulated import tabulated
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.diagnostics import diagnose
from bayesavg.regression.families.generalised_setup import Counting
from bayesavg.regression.families.responses import find_response
from bayesavg.regression.formula import Design, build_design, column_names, quote_name
from bayesavg.regression.formula.design import Streamed
from bayesavg.regression.formula.plan import Plan
from bayesavg.regression.formula.table import Table
from bayesavg.regression.preparation import Choices, prepare
from bayesavg.regression.search.problem import METHODS, Settings
from bayesavg.regression.streaming.passes import design_of, stream, what_is_read
from bayesavg.regression.structure import Constraints

BY_ROW = ("weights", "offset", "trials")


@dataclass(frozen=True, eq=False)
class Call:
    formula: str | list[str]
    table: pd.DataFrame | LargeFile
    keywords: Mapping[str, Any]
    """Every keyword of `ba.fit` that bears on the answer."""
    runner: Runner
    checkpoint: FilePath | None = None
    source: str | None = None
    """The file or bundled data set that the rows came from."""
    narrowings: tuple[tuple[str, dict[str, Any]], ...] = ()
    """The methods of the fit that were then called, such as `given`, with their keywords."""
    readings: dict[Hashable, Streamed] = field(default_factory=dict)
    """What passes over a large file have found. Calls that differ only in priors share one."""

    @classmethod
    def of(cls, formula: Any, data: Any, keywords: Mapping[str, Any]) -> Self:
        runner, checkpoint = _runner(Runner.of(None, True), keywords), keywords.get("checkpoint")
        keywords = _own_copy(keywords)
        _choices(keywords)  # Before a large file is read.
        if _is_formula(formula):
            formula = formula if isinstance(formula, str) else list(formula)
            table = open_table(data, column_names(formula))
        elif isinstance(data, str):
            raise InputError('The formula comes first, as in fit("y ~ a + b", data).')
        else:
            table, response = frame_from_arrays(formula, data)
            formula = f"{quote_name(response)} ~ ."
        # A shallow copy is enough for pandas to shield the rows from the caller's later edits.
        table = table if isinstance(table, LargeFile) else table.copy(deep=False)
        return cls(formula, table, keywords, runner, checkpoint, arguments.source_of(data))

    def changed(self, data: Any, changes: Mapping[str, Any]) -> Self:
        for name in changes.keys() - {*self.keywords, *RUN_KEYWORDS}:
            raise unknown_name("keyword", name, [*self.keywords, *RUN_KEYWORDS])
        keywords, runner = _own_copy({**self.keywords, **changes}), _runner(self.runner, changes)
        call = replace(self, keywords=keywords, runner=runner, checkpoint=changes.get("checkpoint"))
        if data is None:
            return call
        for name in self.arrays().keys() - changes.keys():
            raise InputError(f"The fit's {name} came as an array, so new data need {name}= too.")
        new = self.of(self.formula, data, keywords)
        return replace(call, table=new.table, source=new.source, readings={})

    def on_rows(self, rows: Ints) -> Self:
        """The same call on the frame's rows at these positions."""
        arrays = {name: values.iloc[rows] for name, values in self.arrays().items()}
        frame = self.frame.iloc[rows]
        return replace(self, table=frame, keywords={**self.keywords, **arrays}, source=None)

    def narrowed(self, method: str, **keywords: Any) -> Self:
        return replace(self, narrowings=(*self.narrowings, (method, keywords)))

    @property
    def frame(self) -> pd.DataFrame:
        """Every row. This reads a large file whole, or raises if it will not fit."""
        return rows_of(self.table)

    @cached_property
    def choices(self) -> Choices:
        return _choices(self.keywords)

    def design(self) -> Design:
        choices = self.choices
        if choices.settings.method == "window" and not isinstance(self.formula, str):
            raise InputError('A list of formulas fixes the models, so it needs no search="window".')
        if isinstance(self.table, LargeFile):
            try:
                return self._streamed_design(self.table)
            except NotStreamableError as reason:
                why = str(reason).removesuffix(".")
            return build_design(self.formula, self.table.whole(why), **self._of_design)
        return build_design(self.formula, self.table, **self._of_design)

    def plan(self) -> Plan:
        return Plan.of(self.formula, Table(header_of(self.table)), **self._of_design)

    def analyse(self) -> tuple[Analysis, list[Notice]]:
        """Each analysis needs a design of its own, since it overwrites a wide one."""
        with single_threaded_blas():
            choices, design = self.choices, self.design()
            with resuming(self.runner, self.checkpoint, self._identity(design)) as runner:
                analysis, notices = prepare(design, choices, runner)
                notices += diagnose(analysis, choices.constraints.heredity)
        return analysis, sorted(notices, key=lambda notice: not notice.doubtful)

    def arrays(self) -> dict[str, "pd.Series[Any]"]:
        """The arguments that hold a value for each row, on the frame's index."""
        given = {name: self.keywords[name] for name in BY_ROW if np.ndim(self.keywords[name])}
        return {name: pd.Series(values, self.frame.index) for name, values in given.items()}

    @property
    def _of_design(self) -> dict[str, Any]:
        return {
            "outcome": self.choices.response.outcome,
            "extra_terms": self.keywords["always"],
            **{name: self.keywords[name] for name in (*BY_ROW, "functions")},
        }

    def _streamed_design(self, file: LargeFile) -> Design:
        if (family := self.choices.response.family) != "gaussian":
            raise NotStreamableError(
                f"only linear fits read a file in chunks. For a {family} fit, sample the rows"
            )
        for name in (name for name in BY_ROW if np.ndim(self.keywords[name])):
            raise NotStreamableError(f"an array of {name} needs all the rows. Name a column")
        if (key := what_is_read(plan := self.plan())) not in self.readings:
            if file.is_in_memory:
                raise NotStreamableError
            self.readings[key] = stream(plan, Table(file.header), file.passes(self.runner))
        return design_of(plan, self.readings[key])

    def _identity(self, design: Design) -> object:
        """What a checkpoint must share with this call. Functions count by what they gave."""
        choices = self.choices
        prior = choices.prior
        if self.checkpoint is not None and isinstance(prior, DensityOnG):
            prior = tabulated(prior)
        settings = replace(choices.settings, max_hours=math.inf)
        choices = replace(choices, prior=prior, settings=settings)
        return "fit", self.formula, design.encoder.columns, design.rows, design.streamed, choices


def _runner(runner: Runner, changes: Mapping[str, Any]) -> Runner:
    if "workers" in changes or "executor" in changes:
        runner = Runner.of(changes.get("workers"), runner.progress, changes.get("executor"))
    return replace(runner, progress=bool(changes.get("progress", runner.progress)))


def _own_copy(keywords: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(keywords["functions"], Mapping | None):
        raise InputError('functions must map names to functions, as in {"f": f}.')
    return {
        **{name: each for name, each in keywords.items() if name not in RUN_KEYWORDS},
        **{name: copy(keywords[name]) for name in BY_ROW},
        **{name: arguments.groups(name, keywords[name]) for name in ("together", "exclusive")},
        "always": arguments.names("always", keywords["always"]),
    }


def _choices(keywords: Mapping[str, Any]) -> Choices:
    response, counting = find_response(keywords["family"], keywords["link"]), _counting(**keywords)
    prior, model_prior = keywords["prior"], keywords["model_prior"]
    return Choices(
        response=response,
        counting=counting,
        constraints=_constraints(**keywords),
        prior=None if _is_auto(prior) else spelling.coefficient_prior(prior),
        model_prior=None if _is_auto(model_prior) else spelling.model_prior(model_prior),
        settings=_settings(**keywords),
    )


def _counting(
    family: str, weights_kind: str | None, sample_size: float | str | None, ties: str, **_: Any
) -> Counting:
    if weights_kind is not None:
        one_of("weights_kind", weights_kind, ["frequency", "relative"])
    if sample_size not in (None, "rows"):
        sample_size = number_between("sample_size", sample_size, 1)
    if family == "gaussian" and (weights_kind or sample_size):
        raise InputError(
            "weights_kind and sample_size are not for the gaussian family, whose weights are "
            "precisions."
        )
    return Counting(weights_kind, sample_size, one_of("ties", ties, ["efron", "breslow"]))


def _constraints(
    always: Sequence[str],
    always_prior: str,
    heredity: str | None,
    heredity_prior: str,
    together: Sequence[Sequence[str]],
    exclusive: Sequence[Sequence[str]],
    max_size: int | None,
    **_: Any,
) -> Constraints:
    heredity = one_of("heredity", heredity or "none", ["strong", "weak", "none"])
    heredity_prior = "renormalise" if heredity_prior == "renormalize" else heredity_prior
    return Constraints(
        always=always,
        always_prior=one_of("always_prior", always_prior, ["flat", "g"]),
        heredity=None if heredity == "none" else heredity,
        heredity_prior=one_of(
            "heredity_prior", heredity_prior, ["auto", "conditional", "renormalise"]
        ),
        together=together,
        exclusive=exclusive,
        max_size=None if max_size is None else whole_number("max_size", max_size, 0),
    )


def _settings(
    search: str,
    precision: float,
    chains: int,
    max_steps: int | None,
    max_hours: float,
    window_ratio: float,
    window_strict: bool,
    seed: int,
    **_: Any,
) -> Settings:
    if one_of("search", search, METHODS) != "window" and (window_strict or window_ratio != 20):
        raise InputError('window_ratio and window_strict need search="window" (--search window).')
    return Settings(
        method=search,
        precision=number_between("precision", precision, 1e-15, 0.5),
        chains=whole_number("chains", chains, 2),
        max_steps=None if max_steps is None else whole_number("max_steps", max_steps, 100),
        max_hours=max_hours if max_hours == math.inf else number_between("max_hours", max_hours, 0),
        window_ratio=number_between("window_ratio", window_ratio, 1),
        window_strict=bool(window_strict),
        seed=whole_number("seed", seed, 0),
    )


def _is_auto(choice: object) -> bool:
    return isinstance(choice, str) and choice == "auto"


def _is_formula(given: object) -> bool:
    is_list = isinstance(given, list | tuple) and all(isinstance(each, str) for each in given)
    return isinstance(given, str) or is_list
