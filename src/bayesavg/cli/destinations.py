"""The files that a command is to write. They are checked before its work starts."""

import os
from collections.abc import Iterable, Sequence
from typing import Any

import pandas as pd

from bayesavg.api.export import export
from bayesavg.core.checks import one_of
from bayesavg.core.errors import InputError
from bayesavg.io.output import check_writable, replacing
from bayesavg.report import export as table_formats

Paths = Iterable[str | None]


class Destinations:
    """Each of `plots` is FILE, for the first of `plot_names`, or NAME=FILE."""

    def __init__(
        self,
        inputs: Paths,
        *,
        tables: Paths = (),
        plots: Iterable[str] = (),
        plot_names: Sequence[str] = (),
        others: Paths = (),
    ) -> None:
        self._tables = [path for path in tables if path is not None]
        self._plots = [_named_plot(text, plot_names) for text in plots]
        taken = {_identity(path): "is being read" for path in inputs if path is not None}
        for path in [*self._tables, *(plot[1] for plot in self._plots), *others]:
            if path is None:
                continue
            check_writable(path)
            if _identity(path) in taken:
                raise InputError(f"{path!r} {taken[_identity(path)]}. Write to another file.")
            taken[_identity(path)] = "is named for two results"
        for path in self._tables:
            table_formats.format_of(path)

    def write_tables(self, table: pd.DataFrame) -> None:
        for path in self._tables:
            export(table, path)

    def write_plots(self, draw: Any) -> None:
        """`draw(name, ax)` draws one."""
        for name, path, format in self._plots:
            from bayesavg.plots.files import render

            with replacing(path) as stream:
                stream.write(render(lambda ax, name=name: draw(name, ax), format))


def _named_plot(text: str, names: Sequence[str]) -> tuple[str, str, str]:
    from bayesavg.plots.files import format_of

    name, separator, path = text.partition("=")
    if not separator:
        name, path = names[0], text
    return (
        one_of("plot", name if name in names else name.replace("_", "-"), names),
        path,
        format_of(path),
    )


def _identity(path: str) -> object:
    """The same for every spelling of one file."""
    resolved = os.path.realpath(os.path.expanduser(path))
    return os.stat(resolved)[1:3] if os.path.exists(resolved) else resolved
