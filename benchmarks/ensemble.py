"""Ensemble BMA against ensembleBMA."""

import numpy as np
import pandas as pd

import bayesavg as ba
from benchmarks.harness import seconds, show

PEER = """
members <- setdiff(names(d), "observation")
data <- suppressWarnings(ensembleData(forecasts = d[members], observations = d$observation,
  forecastHour = 48, initializationTime = "00"))
cat(seconds(fit <- fitBMA(data, model = "{family}")), format(fit$loglikelihood, digits = 12))
"""
CASES = [
    ("srft.csv.gz", "normal", (2004010400, 2004012900), 17_879, "200x"),
    ("prcp_dj.csv.gz", "gamma0", (20021214, 20030113), 2_132, "50x"),
]


def simulated(family, rows, members=8):
    random = np.random.default_rng(0)
    signal = 3 * random.standard_normal((rows, 1))
    values = signal + random.standard_normal((rows, members + 1)) * [2, *[0.8] * members]
    if family == "gamma0":
        values = (values / 2 + 0.5).clip(0) ** 3
    return pd.DataFrame(values, columns=["observation", *(f"m{k}" for k in range(members))])


def against_peer(setup, name, data, family, target):
    def fit():
        return ba.ensemble(data, "observation", family)

    ours, taken = fit().log_likelihood, seconds(fit)
    peer = setup.r("ensembleBMA", PEER.format(family=family), data)
    if peer:
        show(f"ensembleBMA, {name}", f"{peer[0]:.1f} s; log likelihood {peer[1]:.3f}")
    measured = f"{1000 * taken:.1f} ms; log likelihood {ours:.3f}"
    show(f"bayesavg, {name}", measured, peer and peer[0] / taken, target)


def rolling(path):
    def verify(**options):
        columns = {"dates": "date", "stations": "station", "progress": False}
        return ba.ensemble(
            data, "observation", window=25, lead="48h", **columns, **options
        ).verify()

    data = ba.read(path)
    show("srft, 26 dates, fitted and verified", f"{seconds(verify, 3):.2f} s")


def run(setup):
    for file, family, dates, rows, target in CASES:
        if setup.external:
            data = pd.read_csv(setup.external / file)
            data = data[data["date"].between(*dates)].filter(regex="^(?!date|station)")
        else:
            data = simulated(family, rows)
        name = f"{file.partition('.')[0] if setup.external else 'simulated'}, {rows:,} rows"
        against_peer(setup, f"{name}, {family}", data, family, target)
    if setup.external:
        rolling(setup.external / "srft.csv.gz")
    large = simulated("normal", 100_000, 50)
    taken = seconds(lambda: ba.ensemble(large, "observation"), 1)
    show("100,000 rows, 50 members", f"{taken:.1f} s")
