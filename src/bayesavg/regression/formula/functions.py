"""The operators and functions that an expression may use."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from bayesavg.core.arrays import Floats
from bayesavg.core.errors import InputError, quoted, unknown_name
from bayesavg.regression.formula import transforms
from bayesavg.regression.formula.expressions import ALIASES
from bayesavg.regression.formula.factors import Factor, level_name

type Functions = Mapping[str, Callable[..., Any]]


def _log(x: Floats, base: Floats | None = None) -> Floats:
    return np.log(x) if base is None else np.log(x) / np.log(np.where(base > 0, base, np.nan))


def _treatment(reference: object = None, base: object = None) -> object:
    return base if reference is None else reference


def as_factor(x: Factor, ref: object = None, levels: tuple[object, ...] | None = None) -> Factor:
    """C() on the training rows: put the levels in the order asked for."""
    order = x.used_levels()
    if levels is not None:
        listed = list(dict.fromkeys(map(level_name, levels)))
        if unlisted := [level for level in order if level not in listed]:
            raise ValueError(f"levels lacks {quoted(unlisted)}")
        order = [level for level in listed if level in order]
    if ref is not None:
        if level_name(ref) not in order:
            raise ValueError(
                f"the baseline {level_name(ref)!r} is not among the levels in the rows used, "
                f"which are {quoted(order)}"
            )
        order.sort(key=lambda level: level != level_name(ref))
    return x.with_levels(order)


# These take numbers alone.
ARITHMETIC: Functions = {
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power, "%": np.mod},
    **{"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal},
    **{"==": np.equal, "!=": np.not_equal},
    **{"&": np.logical_and, "|": np.logical_or, "!": np.logical_not},
    **{"log2": np.log2, "log10": np.log10, "log1p": np.log1p},
    "log": _log,
    **{"exp": np.exp, "sqrt": np.sqrt, "abs": np.abs},
}
FITTED: Functions = {
    name: getattr(transforms, name) for name in ("center", "scale", "poly", "bs", "cr")
}
# These take their arguments as they come.
UNCONVERTED: Functions = {"I": lambda x: x, "offset": lambda x: x, "Treatment": _treatment}
# These are taken apart before anything is evaluated.
_PLACES = {"Surv": "the whole response", "cbind": "the whole response", "strata": "a summand"}
_BUILT_IN = {*ARITHMETIC, *FITTED, *UNCONVERTED, *ALIASES, *_PLACES, "C", "c", "lag"}


def arithmetic_function(name: str, own: Functions) -> Callable[..., Any]:
    if name in ARITHMETIC:
        return ARITHMETIC[name]
    if name in _PLACES:
        raise ValueError(f"{name}() can only be {_PLACES[name]} of a formula")
    ufunc = vars(np).get(name.removeprefix("np.")) if name.startswith("np.") else None
    if isinstance(ufunc, np.ufunc) and ufunc.nout == 1 and ufunc.signature is None:
        return ufunc
    known = sorted(word for word in _BUILT_IN - {*ALIASES, "c", "Treatment"} if word.isalnum())
    raise unknown_name("function", name, [*own, *known, "np.<ufunc>"])


def call(function: Callable[..., Any], arguments: list[Any], options: dict[str, Any]) -> Any:
    """Call a built-in function, or raise ValueError if the arguments do not suit it."""
    if isinstance(function, np.ufunc):
        # A further argument would be `out`, and overwrite the user's data.
        if options or len(arguments) != function.nin:
            raise ValueError(f"it takes {function.nin} argument(s) and no options")
    else:
        signature = inspect.signature(function)
        try:
            signature.bind(*arguments, **options)
        except TypeError as error:
            names = [name for name in signature.parameters if name != "state"]
            raise ValueError(f"{error}; the arguments are {', '.join(names)}") from None
    return function(*arguments, **options)


def check_own_functions(functions: Functions) -> None:
    for name, function in functions.items():
        if name in _BUILT_IN:
            raise InputError(f"Formulas already have a function {name!r}. Give yours another name.")
        if not callable(function):
            raise InputError(f"functions[{name!r}] must be a function; got {function!r}.")
