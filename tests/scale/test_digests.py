"""What a checkpoint tells apart, and what it knows again."""

import functools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import bayesavg as ba
from bayesavg.core.digests import digest


def from_source(source):
    names = {"__name__": "notebook", "np": np}
    exec(source, names)
    return names["f"]


def scaled(by):
    return lambda x: by * x


class Scale:
    def __init__(self, by):
        self._by, self.itself = by, self

    def times(self, x):
        return self._by * x


@dataclass(frozen=True)
class OwnPrior(ba.priors.Uniform):
    def __init__(self, extra):
        object.__setattr__(self, "extra", extra)


class Rows:
    """A library's table, whose `repr` leaves the rows out."""

    __module__ = "numpy"

    def __init__(self, values):
        self._values = values

    def __array__(self, dtype=None, copy=None):
        return self._values


MAKERS = {
    "closure": scaled,
    "default": lambda n: from_source(f"def f(x={n}): return x"),
    "code": lambda n: from_source(f"f = lambda x: x {'+-'[n - 1]} x"),
    "global": lambda n: from_source(f"DATA = np.full(9, {n})\ndef f(): return [DATA for _ in 'a']"),
    "helper": lambda n: from_source(f"def g(): return f() + {n}\ndef f(): return g()"),
    "class": lambda n: from_source(f"class F:\n def __call__(self): return {n}\nf = F()"),
    "partial": lambda n: functools.partial(scaled(3), n),
    "decorated": lambda n: functools.cache(scaled(n)),
    "method": lambda n: Scale(n).times,
    "subclass": OwnPrior,
    "distribution": lambda n: stats.lognorm(n).logpdf,
    "table": lambda n: Rows(np.insert(np.zeros(2000), 1000, n)),
    "cells": lambda n: pd.Series([[0], (1, "1")[n - 1]]),
    "levels": lambda n: pd.Categorical(["a", "b"], ["a", "b"][:: 3 - 2 * n]),
}


@pytest.mark.parametrize("name", MAKERS)
def test_equal_things_agree_and_others_differ(name):
    first, again, other = (MAKERS[name](n) for n in (1, 1, 2))
    assert digest(first) == digest(again) != digest(other)


def test_a_function_ignores_what_it_does_not_name():
    source = "def f(x): return x.fit"
    assert digest(from_source(source)) == digest(from_source(f"fit = 1\n\n{source}"))


def test_two_lambdas_cannot_share_their_folds(tmp_path):
    y = np.random.default_rng(0).normal(size=12)

    def validate(spread):
        def model(train, test):
            return stats.norm.logpdf(y[test], y[train].mean(), spread)

        return ba.cross_validate(model, y, folds=3, checkpoint=tmp_path / "run")

    assert validate(1.0).by_observation.equals(validate(1.0).by_observation)
    with pytest.raises(ba.InputError, match="other data or settings"):
        validate(2.0)
