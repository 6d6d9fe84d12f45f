"""The bundled data sets. Their licences are in data/CREDITS.md."""

from collections.abc import Mapping
from importlib.resources import files
from typing import NamedTuple

import pandas as pd

from bayesavg.core.errors import unknown_name


class Dataset(NamedTuple):
    description: str
    credit: str
    row_names: str | None = None  # the column that names the rows, which "." must not include


DATASETS: Mapping[str, Dataset] = {
    "usair": Dataset(
        "Sulphur dioxide (SO2) in 41 US cities, with 6 measures of climate and size",
        "Sokal and Rohlf (1981), from the R package HSAUR3",
        row_names="city",
    ),
    "mortality": Dataset(
        "Mortality in 60 US cities, with 15 measures of climate, society and pollution",
        "McDonald and Schwing (1973), from the R package bestglm",
    ),
    "uscrime": Dataset(
        "The crime rate (y) in 47 US states, with 15 predictors, none logged",
        "Ehrlich (1973) and Vandaele (1978), from the R package MASS",
    ),
    "fls_growth": Dataset(
        "Economic growth (y) in 72 countries, with 41 predictors",
        "Sala-i-Martin (1997) and Fernandez, Ley and Steel (2001), from the R package BMS",
        row_names="country",
    ),
    "galaxy": Dataset(
        "The velocities of 82 galaxies, in 1,000 km/s",
        "Postman, Huchra and Geller (1986) and Roeder (1990), from the R package MASS",
    ),
}


def dataset(name: str) -> pd.DataFrame:
    """A fresh copy of "usair", "mortality", "uscrime", "fls_growth" or "galaxy"."""
    if name not in DATASETS:
        raise unknown_name("data set", name, list(DATASETS))
    with (files("bayesavg.io") / "data" / f"{name}.csv").open("rb") as stream:
        return pd.read_csv(stream, index_col=DATASETS[name].row_names)
