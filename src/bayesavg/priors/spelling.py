"""Reads a prior from its text spelling, such as "hyper-g(3)"."""

import dataclasses
import inspect
import re
from collections.abc import Iterator
from typing import Any

from bayesavg.core.errors import InputError, unknown_name
from bayesavg.core.text import split_list
from bayesavg.priors.base import Prior
from bayesavg.priors.coefficients import CoefficientPrior, DensityOnG, G
from bayesavg.priors.models import Bernoulli, Dilution, ModelPrior


def coefficient_prior(given: object) -> CoefficientPrior:
    """A prior from an object, a spelling, a value of g, or a `scipy.stats` distribution for g."""
    if hasattr(given, "logpdf"):
        return DensityOnG.from_distribution(given)
    if not isinstance(given, str | Prior | type) or re.fullmatch(r"[-+.\d][-+.\de]*", str(given)):
        return G(_number(given, "prior"))
    return _read(given, CoefficientPrior, "prior")


def model_prior(given: object) -> ModelPrior:
    return _read(given, ModelPrior, "model prior")


def _read[Kind: Prior](given: object, kind: type[Kind], what: str) -> Kind:
    if isinstance(given, kind):
        return given
    if isinstance(given, type) and issubclass(given, kind):
        raise InputError(f"The {what} is a class. Call it: {given.__name__}(...).")
    known = {each.spelling: each for each in _subclasses(kind) if "spelling" in vars(each)}
    match = re.fullmatch(r"([^()]*)(?:\((.*)\))?", str(given).strip(), re.DOTALL)
    name = re.sub(r"[\s_/]+", "-", match[1].strip().lower()) if match else ""
    if not match or name not in known:
        raise unknown_name(what, given, ["auto", *known])
    chosen = known[name]
    values, named = _arguments(chosen, match[2] or "", str(given))
    if issubclass(chosen, Bernoulli) and (len(values) > 1 or named.keys() - {"probability"}):
        values, named = [each for each in (values, named) if each], {}
    try:
        inspect.signature(chosen).bind(*values, **named)
    except TypeError:
        takes = ", ".join(field.name for field in dataclasses.fields(chosen))
        form = f"{name}({takes})" if takes else name
        raise InputError(f"Cannot read the {what} {given!r}. Its form is {form}.") from None
    return chosen(*values, **named)


def _subclasses[Kind: Prior](kind: type[Kind]) -> Iterator[type[Kind]]:
    for each in kind.__subclasses__():
        yield each
        yield from _subclasses(each)


def _arguments(chosen: type, text: str, whole: str) -> tuple[list[Any], dict[str, Any]]:
    values: list[Any] = []
    named: dict[str, Any] = {}
    for argument in split_list(text):
        key, _, value = argument.rpartition("=")
        nested = re.fullmatch(r"(?:base\s*=\s*)?([a-z][-\w]*(\(.*\))?)", argument)
        if nested and chosen is Dilution:
            named["base"] = model_prior(nested[1])
        elif not key:
            values.append(_number(value, whole))
        else:
            named[key.strip()] = _number(value, whole)
    return values, named


def _number(value: Any, whole: str) -> float:
    try:
        return float(value)
    except TypeError, ValueError:
        raise InputError(f"Cannot read {whole!r}: {value!r} is not a number.") from None
