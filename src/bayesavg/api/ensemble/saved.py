"""A fitted ensemble in a file: its settings, its parameters and its training rows."""

from collections.abc import Mapping
from typing import Any

from bayesavg.api.ensemble.cases import Cases, Layout
from bayesavg.api.ensemble.single import Ensemble
from bayesavg.forecasts.ensemble.families import FAMILIES
from bayesavg.forecasts.ensemble.fitting import Calibration, Settings
from bayesavg.io import archive
from bayesavg.io.output import FilePath

RECORDS: dict[str, type] = {
    each.__name__: each for each in (Settings, Layout, Cases, Calibration, *FAMILIES.values())
}


def save(fit: Ensemble, path: FilePath) -> None:
    content = {
        "settings": fit._settings,
        "layout": fit._layout,
        "cases": fit._cases,
        "calibration": fit._calibration._replace(notices=[]),
        "notices": fit.notices,
    }
    archive.save(path, "ensemble", content, RECORDS)


def restore(content: Mapping[str, Any], functions: object) -> Ensemble:
    return Ensemble(**content)
