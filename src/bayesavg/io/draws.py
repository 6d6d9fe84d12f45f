"""Draws from any sampler, as arrays (chain, draw, ...)."""

import importlib
import os
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from bayesavg.core.arrays import Ints
from bayesavg.core.errors import InputError, quoted, unknown_name
from bayesavg.io import chain_files
from bayesavg.io.chain_files import Columns
from bayesavg.io.frames import as_frame

UNNAMED = "draws"
_NETCDF = (".nc", ".nc4", ".netcdf", ".cdf", ".h5")
BINARY_SUFFIXES = (*_NETCDF, ".npy", ".npz")
_MAKERS = {
    "log_likelihood": " In PyMC, call pm.compute_log_likelihood(trace).",
    "posterior_predictive": " In PyMC, call pm.sample_posterior_predictive(trace, "
    "extend_inferencedata=True).",
}


class Variable(NamedTuple):
    values: NDArray[Any]
    labels: "pd.Index[Any] | None" = None
    """Of the elements of one draw, flattened."""
    has_axes: bool = False
    """Whether the source said which axes are the chain and the draw. They then come first."""
    name: str = UNNAMED

    def ordered_as(self, labels: "pd.Index[Any] | None") -> "Variable":
        """With its elements in the order of these labels, if they are its own."""
        if labels is None or self.labels is None or same_labels(self.labels, labels):
            return self
        if (order := positions_of(labels, self.labels)) is None:
            return self
        leading = self.values.shape[:2] if self.values.size > len(order) else ()
        return self._replace(values=self.values.reshape(*leading, -1)[..., order], labels=labels)


Chooser = Callable[[list[str], bool], Sequence[str]]
"""Picks among names. The flag says whether all of them are of the kind that was asked for."""


def positions_of(wanted: "pd.Index[Any]", own: "pd.Index[Any]") -> Ints | None:
    """Where each wanted label lies, if both hold the same. Dimensions are matched by name."""
    if len(own) != len(wanted) or own.nlevels != wanted.nlevels:
        return None
    if isinstance(own, pd.MultiIndex) and len({*own.names} & {*wanted.names}) == own.nlevels:
        own = own.reorder_levels(wanted.names)
    if not (own.is_unique and wanted.is_unique):
        return None
    order = own.get_indexer(wanted).astype(np.int64)
    return order if (order >= 0).all() else None


def same_labels(first: "pd.Index[Any]", second: "pd.Index[Any]") -> bool:
    """The positions in a square array are equal to those in its transpose, but for their names."""
    is_transposed = first.names != second.names and {*first.names} == {*second.names}
    return first.equals(second) and not is_transposed


def read_draws(source: Any, group: str = "posterior") -> dict[str, NDArray[Any]]:
    """The draws of each variable, as an array (chain, draw, ...).

    Parameters
    ----------
    source
        An ArviZ DataTree or InferenceData; a netCDF, ``.npy`` or ``.npz`` file; CmdStan's CSV
        files, as a list or a pattern; the CODA index file of BUGS or JAGS; or a table of draws.
    group
        The ArviZ group to read. Other sources have only one.
    """
    found = read_variables(source, group, lambda names, _: names)
    return {variable.name: variable.values for variable in found}


def read_variable(
    source: Any, group: str, name: str | None, usual: Sequence[str], **reading: Any
) -> Variable:
    """The variable called `name`, or else one with a usual name, or else the group's only one."""

    def choose(names: list[str], are_all_apt: bool) -> list[str]:
        if name is not None and name not in names:
            raise unknown_name("variable", name, names)
        known = [name] if name else [each for each in names if each.casefold() in usual]
        if len(apt := known or names * are_all_apt) == 1:
            return apt
        what = group.replace("_", " ")
        if len(apt) > 1 and group == "log_likelihood":
            raise InputError(
                f"There are log-likelihoods of {quoted(apt)}. Name one with variable= "
                "(--variable), or list several to score all of their observations."
            )
        raise InputError(
            f"Cannot tell which of {quoted(names)} holds the {what}. Name it with variable= "
            f"(--variable), or save one called {usual[0]!r} with the draws."
            + _MAKERS.get(group, "")
            * (not apt)
        )

    return read_variables(source, group, choose, **reading)[0]


def read_variables(source: Any, group: str, choose: Chooser, **reading: Any) -> list[Variable]:
    if paths := chain_files.paths_of(source):
        return _from_files(paths, group, choose, reading)
    if has_groups(source):
        return _from_tree(source, group, choose)
    if hasattr(source, "data_vars"):
        return _from_dataset(source, choose, len(source.data_vars) == 1)
    if hasattr(source, "dims") and hasattr(source, "coords"):
        return [_from_labelled(source)]
    if hasattr(source, "get_columns"):
        source = as_frame(source)
    if isinstance(source, pd.DataFrame):
        return _from_columns(chain_files.from_frames([source]), choose)
    if isinstance(source, Mapping):
        names = choose([str(name) for name in source], len(source) == 1)
        by_text = {str(name): name for name in source}
        return [Variable(_numbers(source[by_text[name]]), name=name) for name in names]
    return [Variable(_numbers(source))]


def has_groups(source: Any) -> bool:
    """Whether this is a DataTree or an InferenceData."""
    return hasattr(source, "groups") and isinstance(source, Mapping)


def find_in_group(source: Any, group: str, name: str | None) -> Variable | None:
    """The named variable, or else the only one, of an ArviZ object or a netCDF file's group."""
    paths = chain_files.paths_of(source)
    if len(paths) == 1 and paths[0].suffix.lower() in _NETCDF:
        with _open_netcdf(paths[0]) as tree:
            return find_in_group(tree, group, name)
    if not has_groups(source) or group not in source:
        return None
    names = [each for each in source[group].data_vars if name in (None, each)]
    if len(names) != 1 or (array := source[group][names[0]]).dtype.kind not in "fiub":
        return None
    return _from_labelled(array, has_draws=group != "observed_data")


def labelled_data(given: Any) -> Variable | None:
    """Observed values that came as an xarray."""
    is_labelled = hasattr(given, "dims") and hasattr(given, "coords") and hasattr(given, "dtype")
    return _from_labelled(given, has_draws=False) if is_labelled else None


def _numbers(values: Any) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError:
        raise InputError("The draws must form an array, with chains of equal length.") from None
    if array.dtype.kind not in "fiub":
        raise InputError(
            "Draws must be an array of numbers, an ArviZ DataTree or InferenceData, or a "
            f"sampler's file; got {type(values).__name__}."
        )
    if np.ma.is_masked(values):
        raise InputError("The draws have masked values. Remove those observations or draws.")
    return array


def _from_tree(tree: Any, group: str, choose: Chooser) -> list[Variable]:
    if group in tree:
        return _from_dataset(tree[group], choose, True)
    if len(getattr(tree, "data_vars", ())):
        is_group = getattr(tree, "name", None) == group
        return _from_dataset(tree, choose, is_group or len(tree.data_vars) == 1)
    if "posterior" in tree and group in _MAKERS:
        return _from_dataset(tree["posterior"], choose, False)
    raise InputError(f"There is no {group} group, only {quoted(tree)}.{_MAKERS.get(group, '')}")


def _from_dataset(dataset: Any, choose: Chooser, are_all_apt: bool) -> list[Variable]:
    names = choose([str(name) for name in dataset.data_vars], are_all_apt)
    return [_from_labelled(dataset[name]) for name in names]


def _from_labelled(array: Any, has_draws: bool = True) -> Variable:
    leading = [dim for dim in ("chain", "draw", "sample") if dim in array.dims and has_draws]
    if has_draws and leading in ([], ["chain"]):
        return Variable(_numbers(array.values), name=str(array.name))
    array = array.transpose(*leading, ...)
    indexes = [array.get_index(dim) for dim in array.dims[len(leading) :]]
    labels = None
    if indexes:
        flat, dims = [index.to_flat_index() for index in indexes], array.dims[len(leading) :]
        labels = flat[0] if len(flat) == 1 else pd.MultiIndex.from_product(flat, names=dims)
    values = _numbers(array.values)
    return Variable(values[None] if len(leading) == 1 else values, labels, True, str(array.name))


def _from_files(
    paths: list[Path], group: str, choose: Chooser, reading: Mapping[str, Any]
) -> list[Variable]:
    suffix = paths[0].suffix.lower()
    try:
        if suffix not in BINARY_SUFFIXES:
            return _from_columns(chain_files.read(paths, **reading), choose)
        if len(paths) > 1:
            raise InputError(f"A {suffix} file holds all of a model's chains, so give only one.")
        if suffix in _NETCDF:
            with _open_netcdf(paths[0]) as tree:
                return _from_tree(tree, group, choose)
        return _from_numpy(paths[0], group, choose)
    except OSError as error:
        name = os.fspath(error.filename or paths[0])
        raise InputError(f"Cannot read {name!r}: {error.strerror or error}.") from None


def _from_numpy(path: Path, group: str, choose: Chooser) -> list[Variable]:
    try:
        if path.suffix.lower() == ".npy":
            return read_variables(np.lib.format.open_memmap(path, "r"), group, choose)
        with path.open("rb") as stream, np.load(stream) as arrays:
            return read_variables(arrays, group, choose)
    except InputError:
        raise
    except ValueError, TypeError, EOFError, zipfile.BadZipFile:
        raise InputError(
            f"{str(path)!r} is not a whole NumPy file of numbers. Save it again with numpy.save."
        ) from None


def _open_netcdf(path: Path) -> Any:
    try:
        for module in ("h5netcdf", "h5py"):  # xarray would miss these only on opening the file.
            importlib.import_module(module)
        import xarray
    except ImportError:
        raise InputError("Reading netCDF needs an extra: pip install 'bayesavg[netcdf]'.") from None
    try:
        return xarray.open_datatree(path, engine="h5netcdf")
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read {str(path)!r} as a netCDF-4 file: {error}.") from None


def _from_columns(columns: Columns, choose: Chooser) -> list[Variable]:
    layouts = chain_files.group_elements(columns.names)
    if columns.is_plain and len(layouts) == len(columns.names) > 1:
        try:
            choose(list(layouts), False)
        except InputError:  # The columns are not variables, but the elements of one.
            choose([UNNAMED], True)
            return [Variable(columns.read(range(len(layouts))), pd.Index(columns.names))]
    names = choose(list(layouts), columns.is_plain and len(layouts) == 1)
    # Variables with equally many draws are read in one pass over the files.
    batches: dict[int, list[str]] = {}
    for name in names:
        length = 0 if columns.lengths is None else int(columns.lengths[layouts[name].flat[0]])
        batches.setdefault(length, []).append(name)
    found = {}
    for batch in batches.values():
        whole = columns.read(
            [column for name in batch for column in layouts[name].ravel().tolist()]
        )
        parts = np.split(whole, np.cumsum([layouts[name].size for name in batch])[:-1], axis=2)
        for name, values in zip(batch, parts, strict=True):
            found[name] = values.reshape(*values.shape[:2], *layouts[name].shape)
    return [Variable(found[name], None, True, name) for name in names]
