"""Ensembles, single and rolling, and dynamic averages."""

import numpy as np
import pandas as pd

import bayesavg as ba
from benchmarks.sweep import Case
from benchmarks.sweep.regression import drawing


def weather(size, family="normal"):
    """A size is (dates, stations, members)."""
    dates, stations, members = size
    random = np.random.default_rng(sum(size))
    keys = pd.MultiIndex.from_product([pd.date_range("2001", periods=dates), range(stations)])
    errors = random.normal(size=(len(keys), members + 1)) * [2, *random.uniform(0.6, 2, members)]
    values = 3 * random.normal(size=(len(keys), 1)) + errors
    values = {
        "normal": values + 280,
        "gamma": np.exp(values / 8 + 1.5),
        "gamma0": (values / 3 + 0.4).clip(0) ** 3,
        "truncated-normal": abs(values + 6),
    }[family]
    frame = pd.DataFrame(values, keys, ["y", *(f"m{k}" for k in range(members))])
    return frame.reset_index(names=["date", "station"])


def economy(size):
    """A size is (rows, terms)."""
    rows, terms = size
    random = np.random.default_rng(rows + terms)
    x = pd.DataFrame(random.normal(size=(rows, terms))).ewm(alpha=0.3).mean().add_prefix("x")
    share = np.sin(np.arange(rows) / 40) ** 2
    return x.assign(y=3 * share * x.x0 + 2 * (1 - share) * x.x1 + random.normal(size=rows))


STEPS = {
    "print": lambda fit, _: str(fit),
    "intervals": lambda fit, _: fit.predict().table(),
    "draws": lambda fit, _: fit.predict().sample(100),
    "verify": lambda fit, _: fit.verify(),
    "three windows": lambda fit, _: fit.compare_windows([15, 20, 30]),
    "next date": lambda fit, data: fit.predict(data[data.date == data.date.max()]),
    "ensemble plots": drawing("weights", "density", "pit", "ranks"),
    "all distributions": lambda fit, _: fit.distribution().table(),
    "weights": lambda fit, _: fit.weights(),
    "backtest": lambda fit, _: fit.backtest("y ~ x0"),
    "dynamic plots": drawing("inclusion", "forecasts", "size"),
    "one more row": lambda fit, data: fit.update(data.iloc[5].to_dict()),
    "save": lambda fit, _: fit.save("fit.bma"),
    "load": lambda *_: ba.load("fit.bma"),
}


def calibrating(name, sizes, steps, family="normal", shell=False, **options):
    options |= {"dates": "date", "stations": "station", "family": family}
    flags = [word for key, value in options.items() for word in (f"--{key}", value)]
    return Case(
        name,
        sizes,
        make=lambda size: weather(size, family),
        call=lambda data: ba.ensemble(data, "y", progress=False, **options),
        steps={step: STEPS[step] for step in steps},
        command=["ensemble", "data.csv", "y", "--verify", *flags] if shell else (),
    )


def filtering(name, sizes, steps, shell=False, **options):
    return Case(
        name,
        sizes,
        make=economy,
        call=lambda data: ba.dynamic("y ~ .", data, progress=False, **options),
        steps={step: STEPS[step] for step in steps},
        command=["dynamic", "data.csv", "y ~ .", "--backtest"] if shell else (),
    )


FORECASTS, FILES = ["intervals", "draws", "verify"], ["save", "load"]
ROWS = (40, 2, 5), (40, 50, 11), (40, 500, 11)
YEARS = (40, 4, 5), (120, 20, 9), (1_200, 20, 9)
ROLLING = {"window": 25, "lead": "1d"}
LATER = ["print", "all distributions", "weights", "backtest", "dynamic plots", "one more row"]

CASES = [
    calibrating("Ensemble", ROWS, ["print", *FORECASTS, "ensemble plots", *FILES], shell=True),
    *(
        calibrating(f"Ensemble, {family}", ROWS, FORECASTS, family)
        for family in ("gamma", "gamma0", "truncated-normal")
    ),
    calibrating("Ensemble, more members", ((40, 5, 3), (40, 50, 20), (40, 50, 200)), FORECASTS),
    calibrating("Ensemble, own spreads", ROWS, [], spread="member"),
    calibrating("Ensemble, cross-validated", ROWS, [], cross_validate=True),
    calibrating(
        "Rolling",
        YEARS,
        ["print", "verify", "next date", "three windows", "ensemble plots"],
        shell=True,
        **ROLLING,
    ),
    calibrating(
        "Rolling, by station", ((40, 2, 5), (60, 8, 9), (60, 80, 9)), [], by_station=True, **ROLLING
    ),
    filtering("Dynamic, more rows", ((70, 3), (300, 8), (3_000, 8)), [*LATER, *FILES], shell=True),
    filtering("Dynamic, more models", ((70, 3), (260, 13), (260, 16)), [*LATER, *FILES]),
    filtering(
        "Dynamic, a grid, 4 ahead",
        ((70, 3), (300, 11), (3_000, 11)),
        [],
        coefficient_forgetting=[0.9, 0.95, 0.99],
        horizon=4,
    ),
]
