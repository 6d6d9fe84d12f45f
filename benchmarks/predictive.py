"""Leave-one-out and stacking, beside arviz-stats and R's loo."""

import tempfile
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

import bayesavg as ba
from benchmarks.harness import installed, seconds, show

CHAINS, DRAWS, OBSERVATIONS = 4, 1000, 10_000
R_LOO = """
theta <- matrix(d$theta[1:4000], 1000, 4)
log_lik <- outer(theta, d$y, function(mean, y) dnorm(y, mean, log = TRUE))
cat(seconds(found <- loo(log_lik, r_eff = relative_eff(exp(log_lik)), cores = 1)), "")
cat(sprintf("%.10f", found$estimates["elpd_loo", 1]))
"""


def run(setup):
    warnings.simplefilter("ignore", UserWarning)
    arviz = installed("arviz_stats")
    leave_one_out(setup, arviz)
    for models in (50, 500):
        stacking(models, arviz)
    regressions()


def normal_mean(random):
    """Data, and autocorrelated draws of their mean."""
    theta = random.normal(size=(CHAINS, DRAWS))
    for draw in range(1, DRAWS):
        theta[:, draw] = 0.5 * theta[:, draw - 1] + 0.75**0.5 * theta[:, draw]
    return random.normal(size=OBSERVATIONS), theta / 10


def leave_one_out(setup, arviz):
    y, theta = normal_mean(np.random.default_rng(0))
    log_lik = -0.5 * (y - theta[..., None]) ** 2 - 0.5 * np.log(2 * np.pi)
    score = ba.loo(log_lik, progress=False)

    peer = arviz_loo(arviz, log_lik) if arviz else None
    for workers, cores in ((1, "one core"), (None, "all cores")):
        ours = seconds(lambda w=workers: ba.loo(log_lik, 1, workers=w, progress=False))
        text = f"{ours:.3f} s" + (f"; arviz-stats {peer:.1f} s" if peer else "")
        show(f"LOO, 4,000 x 10,000, r_eff given, {cores}", text, peer and peer / ours, "15x")

    data = pd.DataFrame({"y": y, "theta": np.resize(theta, OBSERVATIONS)})
    peer, elpd = setup.r("loo", R_LOO, data) or (None, None)
    for workers, cores in ((1, "one core"), (None, "all cores")):
        ours = seconds(lambda w=workers: ba.loo(log_lik, workers=w, progress=False))
        text = f"{ours:.3f} s" + (f"; R loo {peer:.1f} s" if peer else "")
        show(f"LOO, r_eff by observation, {cores}", text, peer and peer / ours, "15x")
    if peer:
        show("  its elpd less R's", f"{score.elpd - elpd:.1e}")

    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "log_lik.npy"), log_lik.astype(np.float32))
        for what, source, size in (("float64", log_lik, 8), ("mapped float32", path, 4)):
            ba.loo(source, progress=False)
            tracemalloc.start()
            ba.loo(source, progress=False)
            share = tracemalloc.get_traced_memory()[1] / (size * log_lik.size)
            tracemalloc.stop()
            show(f"LOO's extra memory, {what}", f"{share:.1%} of the input (under 25%)")


def arviz_loo(arviz, log_lik):
    import xarray

    groups = {"log_likelihood": xarray.Dataset({"y": (("chain", "draw", "row"), log_lik)})}
    groups["posterior"] = xarray.Dataset({"theta": (("chain", "draw"), log_lik[..., 0])})
    tree = xarray.DataTree.from_dict(groups)
    return seconds(lambda: arviz.loo(tree, pointwise=True, reff=1.0), repeats=1)


def stacking(models, arviz):
    """Heavy-tailed data, and normal models of many locations and scales."""
    random = np.random.default_rng(models)
    y = random.standard_t(4, (OBSERVATIONS, 1))
    mean, log_sd = random.normal(0, 0.7, models), random.normal(0.2, 0.4, models)
    logs = -0.5 * ((y - mean) / np.exp(log_sd)) ** 2 - log_sd - 0.5 * np.log(2 * np.pi)
    scores = dict(zip(map(str, range(models)), logs.T.copy(), strict=True))
    result, ours = ba.compare(scores), seconds(lambda: ba.compare(scores))
    peer, shortfall = arviz_stacking(arviz, scores, result) if arviz else (None, None)
    text = f"{ours:.3f} s" + (f"; arviz-stats {peer:.2f} s" if peer else "")
    show(f"Stacking, 10,000 x {models}", text, peer and peer / ours, "2x")
    text = f"at most {result.gap:.0e}" + (f"; arviz-stats {shortfall:.0e}" if peer else "")
    show("  elpd short of the optimum", text)


def arviz_stacking(arviz, scores, ours):
    import xarray
    from arviz_stats.utils import ELPDData

    def record(values):
        fields = {"kind": "loo", "scale": "log", "warning": False, "good_k": 0.7, "p": 1.0}
        fields |= {"elpd": values.sum(), "se": values.std() * len(values) ** 0.5}
        fields |= {"n_samples": CHAINS * DRAWS, "n_data_points": len(values)}
        pointwise = xarray.DataArray(values, dims="row")
        return ELPDData(**fields, elpd_i=pointwise, pareto_k=0 * pointwise)

    records, tables = {name: record(values) for name, values in scores.items()}, []
    time = seconds(lambda: tables.append(arviz.compare(records)), 3 if len(scores) < 100 else 1)
    return time, ours.elpd - ba.compare(scores, weights=tables[0]["weight"].clip(0)).elpd


def regressions():
    """No peer does these."""
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.normal(size=(100_000, 10)), columns=list("abcdefghij"))
    data["y"] = data.a + 0.01 * data.b + random.standard_t(5, len(data))
    formulas = ["y ~ " + " + ".join(data.columns[:k]) for k in range(1, 11)]
    time = seconds(lambda: ba.stack(formulas, data, progress=False), 3)
    show("Stack 10 formulas on 100,000 rows", f"{time:.2f} s")
    fit = ba.fit("y ~ .", ba.dataset("uscrime"), progress=False)
    time = seconds(lambda: ba.loo(fit, progress=False), 3)
    show("LOO of the UScrime average", f"{time:.2f} s")
    time = seconds(lambda: ba.cross_validate(fit, progress=False), 3)
    show("10 folds of it, with three rivals", f"{time:.2f} s")
