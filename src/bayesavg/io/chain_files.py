"""Text files of draws: CmdStan's CSV, the CODA files of BUGS and JAGS, and plain tables."""

import glob
import math
import os
import re
import warnings
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from bayesavg.core.arrays import Floats, Ints
from bayesavg.core.errors import InputError
from bayesavg.io.frames import as_frame

_ELEMENT = re.compile(r"(.+?)(?:((?:\.\d+)+)|\[([\d, ]+)\])")
_SETTING = re.compile(r"#\s*(\w+)\s*=\s*(.*?)(?: \(Default\))?\s*")
_CODA_ENTRY = re.compile(r'\s*"?([^\W\d][\w.]*(?:\[[\d, ]+\])?)"?\s+(\d+)\s+(\d+)\s*')
CHAIN_COLUMNS = {"chain", ".chain", "chain__"}
_COUNTERS = {"draw", ".draw", "draw__", "iter", "iter__", "iteration", ".iteration", "index", "id"}
_NUMBER = re.compile(r"[-+]?(\d*\.?\d+\.?(e[-+]?\d+)?|inf|nan)", re.IGNORECASE)
_BLANK_NAME = re.compile(r"\s*|Unnamed: \d+")


class Columns(NamedTuple):
    names: list[str]
    read: Callable[[Sequence[int]], Floats]
    """Some columns, by (chain, draw, column)."""
    is_plain: bool = False
    """Whether this is a table of the user's own, and no sampler's output."""
    lengths: Ints | None = None
    """Each column's number of draws, if they may differ."""


def paths_of(source: Any) -> list[Path]:
    """The files that a path, a pattern or a list of them names. Empty for any other source."""
    listed = source if isinstance(source, list | tuple) else [source]
    if not all(isinstance(each, str | os.PathLike) for each in listed):
        return []
    paths: list[Path] = []
    for text in map(os.path.expanduser, listed):
        if not (found := [text] if os.path.exists(text) else sorted(glob.glob(text))):
            raise InputError(f"There is no file {text!r}.")
        paths += map(Path, found)
    return paths


def read(paths: Sequence[Path], **reading: Any) -> Columns:
    """One model's chains."""
    if indexes := [path for path in paths if is_coda_index(path)]:
        chains = [path for path in paths if path != indexes[0] and not is_pooled_coda(path)]
        chains = chains or coda_chains(indexes[0])
        return _from_coda(indexes[0], chains)
    if all(map(stan_settings, paths)):
        return _from_stan(paths)
    return from_frames([read_table(path, **reading) for path in paths])


def read_table(path: Path, **reading: Any) -> pd.DataFrame:
    """As `as_frame`, or a bare matrix such as `numpy.savetxt` writes, with numbered columns."""
    with _lines(path) as lines:
        first = next((line for line in lines if line.strip()), "")
    cells = first.replace(",", " ").split()
    if not any(reading.values()) and "." in first and all(map(_NUMBER.fullmatch, cells)):
        with _lines(path) as lines:
            matrix = _load(lines, path, delimiter="," if "," in first else None)
        return pd.DataFrame(matrix, columns=[f"column {j + 1}" for j in range(matrix.shape[1])])
    frame = as_frame(path, **reading)
    if any(re.match(r"\s*-?\d+[.,]\d|-\d", name) for name in frame.columns):
        raise InputError(f"{str(path)!r} seems to have no header. Add a row of column names.")
    return frame


def group_elements(names: Sequence[str]) -> dict[str, Ints]:
    """The column of each element of each variable, from names such as b.1.2 and b[1,2]."""
    elements: dict[str, list[tuple[tuple[int, ...], int]]] = {}
    for column, name in enumerate(names):
        found = _ELEMENT.fullmatch(name)
        place = tuple(map(int, re.findall(r"\d+", found[2] or found[3]))) if found else ()
        elements.setdefault(found[1] if found else name, []).append((place, column))
    layouts = {}
    for name, pairs in elements.items():
        places, columns = zip(*sorted(pairs), strict=True)
        shape = [len(set(axis)) for axis in zip(*places, strict=False)]
        layouts[name] = np.reshape(columns, shape if math.prod(shape) == len(columns) else -1)
    return layouts


def without_counters(frame: pd.DataFrame) -> pd.DataFrame:
    """The table less any row names or remarks, and columns that number its rows."""
    names = [str(name) for name in frame.columns]
    kept = [name.casefold() not in _COUNTERS and not _BLANK_NAME.fullmatch(name) for name in names]
    if len(frame) > 2 and frame.shape[1] > 1 and frame.dtypes.iloc[0].kind in "iu":
        kept[0] &= not (np.diff(frame.iloc[:, 0].to_numpy()) == 1).all()
    for place in np.flatnonzero([kind.kind not in "fiub" for kind in frame.dtypes]).tolist():
        kept[place] &= bool(frame.iloc[:, place].astype(str).str.match(r"\W*\d").any())
    return frame.loc[:, kept]


def numbers_in(frame: pd.DataFrame) -> Floats:
    if frame.empty:
        raise InputError("The table has no rows of numbers.")
    for name in (name for name, kind in frame.dtypes.items() if kind.kind not in "fiub"):
        cells = frame[name].dropna()
        for row, cell in cells[pd.to_numeric(cells, errors="coerce").isna()].items():
            raise InputError(f"{name!r} holds {cell!r} in the row with index {row}, not a number.")
    return frame.to_numpy(dtype=float, na_value=math.nan)


def from_frames(frames: Sequence[pd.DataFrame]) -> Columns:
    """A row for each draw. Each frame is a chain, unless a column names the chains."""
    chains = []
    for frame in frames:
        key = next((name for name in frame.columns if str(name).casefold() in CHAIN_COLUMNS), None)
        parts = [frame] if key is None else [part for _, part in frame.groupby(key, dropna=False)]
        chains += [without_counters(part.drop(columns=key or [])) for part in parts]
    if not chains or not all(chain.columns.equals(chains[0].columns) for chain in chains):
        raise InputError("Each chain needs some draws, and the same columns as the others.")

    def read(columns: Sequence[int]) -> Floats:
        parts = (numbers_in(chain.iloc[:, list(columns)]) for chain in chains)
        return _stack(parts, [f"chain {number + 1}" for number in range(len(chains))])

    return Columns([str(name) for name in chains[0].columns], read, True)


def _stack(chains: Iterable[Floats], names: Sequence[object]) -> Floats:
    stacked = np.empty((0, 0, 0))
    for number, chain in enumerate(chains):
        stacked = stacked if number else np.empty((len(names), *chain.shape))
        if len(chain) != stacked.shape[1]:
            raise InputError(
                f"Chains must have equal lengths, but {names[0]} has {stacked.shape[1]:,} draws "
                f"and {names[number]} has {len(chain):,}. Finish the run, or leave that chain out."
            )
        stacked[number] = chain
    return stacked


def _lines(path: Path) -> Any:
    return path.open(encoding="utf-8-sig", errors="replace")


def _load(lines: Iterable[str], path: Path, **options: Any) -> Floats:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # An empty file is refused later.
            return np.loadtxt(lines, ndmin=2, **options)
    except ValueError as error:
        cause = str(error).partition(";")[0].rstrip(".")
        raise InputError(f"{str(path)!r} is damaged or cut short: {cause}.") from None


# CmdStan


def stan_settings(path: Path) -> dict[str, str]:
    """The settings above the draws, with the "header". Empty if CmdStan did not write the file."""
    settings: dict[str, str] = {}
    with _lines(path) as lines:
        for line in lines:
            if found := _SETTING.fullmatch(line):
                settings.setdefault(found[1], found[2])
            elif line.strip() and not line.startswith("#"):
                is_stan = "stan_version_major" in settings or line.startswith("lp__,accept_stat__")
                return settings | {"header": line.strip()} if is_stan else {}
    return {}


def _from_stan(paths: Sequence[Path]) -> Columns:
    settings = [stan_settings(path) for path in paths]
    for path, own in zip(paths, settings, strict=True):
        if own["header"] != settings[0]["header"]:
            raise InputError(
                f"{str(path)!r} and {str(paths[0])!r} have different columns, so they are not "
                "chains of one model."
            )
    names = settings[0]["header"].split(",")

    def read(columns: Sequence[int]) -> Floats:
        chains = (_stan_chain(*each, columns) for each in zip(paths, settings, strict=True))
        return _stack(chains, [repr(str(path)) for path in paths])

    return Columns(names, read)


def _stan_chain(path: Path, settings: dict[str, str], columns: Sequence[int]) -> Floats:
    skipped = 1 + (settings.get("method") == "variational")  # The header, and ADVI's mean.
    if settings.get("save_warmup") in ("1", "true") and settings.get("algorithm") != "fixed_param":
        warmup = settings.get("num_warmup", settings.get("warmup", "0"))
        skipped += math.ceil(int(warmup) / int(settings.get("thin", "1")))
    commas = settings["header"].count(",")

    def draws(lines: Iterable[str]) -> Iterable[str]:
        rows = (each for each in enumerate(lines, 1) if each[1].strip() and each[1][0] != "#")
        for place, (number, line) in enumerate(rows):
            if line.count(",") != commas:
                raise ValueError(f"line {number:,} does not have {commas + 1:,} values")
            if place >= skipped:
                yield line

    with _lines(path) as lines:
        return _load(draws(lines), path, delimiter=",", usecols=list(columns), comments=None)


# CODA


def is_coda_index(path: Path) -> bool:
    with _lines(path) as lines:
        found = _CODA_ENTRY.fullmatch(lines.readline(1000))
    return found is not None and found[2] == "1"


def is_pooled_coda(path: Path) -> bool:
    """JAGS writes what belongs to no one chain, such as pD, to an index and a chain numbered 0."""
    stem = re.sub(r"(index|chain)0\.txt$", "", path.name)
    return stem != path.name and path.with_name(f"{stem}index.txt").exists()


def coda_chains(index: Path) -> list[Path]:
    """Beside CODAindex.txt these are CODAchain1.txt or coda1.txt, and beside x.ind, x1.out."""
    if index.suffix.lower() == ".ind":
        pattern = re.escape(index.stem) + r"[-_]?\d*\.out"
    else:
        before, *after = re.split("index", index.name, maxsplit=1, flags=re.IGNORECASE)
        pattern = re.escape(before) + r"(chain)?[-_]?0*[1-9]\d*" + re.escape("".join(after))
    found = [path for path in index.parent.iterdir() if re.fullmatch(pattern, path.name, re.I)]
    return sorted(found, key=lambda path: (len(path.name), path.name))


def _from_coda(index: Path, chains: Sequence[Path]) -> Columns:
    with _lines(index) as lines:
        entries = [_CODA_ENTRY.fullmatch(line) for line in lines if line.strip()]
    if not (known := [entry for entry in entries if entry]) or len(known) < len(entries):
        raise InputError(f"Each line of {str(index)!r} must hold a name and two line numbers.")
    if not chains:
        raise InputError(f"No chain files lie beside {str(index)!r}. List them after the index.")
    names = [entry[1] for entry in known]
    first, last = np.array([(int(entry[2]), int(entry[3])) for entry in known]).T

    def read_chain(path: Path, columns: list[int]) -> Floats:
        with _lines(path) as lines:
            table = _load(lines, path)
        if table.shape != (last.max(), 2):
            raise InputError(
                f"{str(index)!r} describes {last.max():,} lines of two numbers, but {str(path)!r} "
                f"has {len(table):,} lines. Write both again from one run."
            )
        if np.ptp(lengths := last[columns] - first[columns] + 1):
            raise InputError(
                f"The elements of {names[columns[0]]!r} have unequal numbers of draws."
            )
        return np.asarray(table[first[columns] - 1 + np.arange(lengths[0])[:, None], 1])

    def read(columns: Sequence[int]) -> Floats:
        return _stack((read_chain(path, list(columns)) for path in chains), chains)

    return Columns(names, read, lengths=last - first + 1)
