"""Figures as files. None of this opens a window, or touches pyplot's state."""

import contextlib
import io
import os
import threading
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bayesavg.core.errors import InputError
from bayesavg.plots.style import off_screen

_FORMATS = ("pdf", "png", "svg")
_UNDATED: dict[str, Any] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}}
# Text stays text in vector files, in the kind of font that journals accept.
_SETTINGS: Any = {"pdf.fonttype": 42, "svg.fonttype": "none", "svg.hashsalt": "bayesavg"}
_settings_lock = threading.Lock()


def format_of(path: str | os.PathLike[str]) -> str:
    if (suffix := os.path.splitext(path)[1].lower()[1:]) not in _FORMATS:
        raise InputError(
            f"A figure's name must end in .pdf, .png or .svg; got {os.fspath(path)!r}."
        )
    return suffix


def render(draw: Callable[..., Axes], format: str) -> bytes:
    """The file of what `draw(ax=None)` draws, on a figure of the size that it chooses."""
    with _settings_lock, _missing_glyphs_ignored() if format == "svg" else contextlib.nullcontext():
        before = off_screen.set(True)
        try:
            figure = draw(ax=None).figure
        finally:
            off_screen.reset(before)
        assert isinstance(figure, Figure)
        stream, usual = io.BytesIO(), {name: matplotlib.rcParams[name] for name in _SETTINGS}
        matplotlib.rcParams.update(_SETTINGS)  # `rc_context` would undo other threads' settings.
        try:
            figure.savefig(stream, format=format, dpi=300, metadata=_UNDATED.get(format))
        finally:
            matplotlib.rcParams.update(usual)
    return stream.getvalue()


@contextlib.contextmanager
def _missing_glyphs_ignored() -> Iterator[None]:
    """The reader's fonts will draw them. `catch_warnings` would undo other threads' filters."""
    warnings.filterwarnings("ignore", "Glyph .* missing", module=r"bayesavg\.")
    filters: Any = warnings.filters
    own = filters[0]
    try:
        yield
    finally:
        with contextlib.suppress(ValueError):
            filters.remove(own)
