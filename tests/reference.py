"""Runs the stored reference cases through the public interface."""

import json
from pathlib import Path

import pandas as pd
import pytest

import bayesavg as ba
from bayesavg import priors

DATA = Path(__file__).parent / "data"


def cases(name):
    loaded = json.loads((DATA / "reference" / f"{name}.json").read_text())
    return [pytest.param(case, id=case["id"]) for case in loaded]


def load(case, external):
    kind, name = case["data"].split("/")
    if kind == "external":
        if external is None:
            pytest.skip("needs --external")
        return pd.read_csv(external / name)
    path = DATA / name
    return pd.read_csv(path) if path.exists() else ba.dataset(path.stem)


def coefficient_prior(setting):
    name = setting["name"]
    if name == "g":
        rule = setting["rule"]
        return f"g({setting['g']})" if rule == "fixed" else rule.replace("_", "-")
    values = [str(value) for key, value in setting.items() if key != "name"]
    return f"{name.replace('_', '-')}({','.join(values)})"


def model_prior(setting):
    match setting["name"]:
        case "bernoulli":
            return priors.Bernoulli(setting["prob"])
        case "beta_binomial":
            return f"beta-binomial({setting['a']},{setting['b']})"
        case "poisson":
            return f"poisson({setting['rate']})"
    return setting["name"]


def fit(case, data, **options):
    settings = case["settings"]
    passed = ("family", "always", "always_prior", "heredity_prior", "weights", "offset", "ties")
    formula = case["formula"]
    if settings["family"] == "cox":
        formula = formula.replace("time ~", f"Surv(time, {settings['event']}) ~", 1)
        options["sample_size"] = "rows" if settings["bic_n"] == "rows" else None
    return ba.fit(
        formula,
        data,
        prior=coefficient_prior(settings["prior"]),
        model_prior=model_prior(settings["model_prior"]),
        max_size=settings["model_prior"].get("max_size"),
        heredity=settings.get("heredity"),
        **{name: settings[name] for name in passed if name in settings},
        **options,
    )
