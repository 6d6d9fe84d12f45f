"""Figures as files. None of this opens a window, or touches pyplot's state."""

import io
import os
import threading
import warnings
from collections.abc import Callable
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
    with _settings_lock, matplotlib.rc_context(_SETTINGS), warnings.catch_warnings():
        if format == "svg":  # The reader's fonts draw the letters that matplotlib's lack.
            warnings.filterwarnings("ignore", "Glyph .* missing")
        before = off_screen.set(True)
        try:
            figure = draw(ax=None).figure
        finally:
            off_screen.reset(before)
        assert isinstance(figure, Figure)
        stream = io.BytesIO()
        figure.savefig(stream, format=format, dpi=300, metadata=_UNDATED.get(format))
    return stream.getvalue()
