"""Exact enumeration: `fit` plus `coefficients()`, against `bas.lm` plus `coef`."""

import numpy as np
import pandas as pd

import bayesavg as ba
from benchmarks.harness import peak_megabytes, seconds, show

BAS = """
elapsed <- seconds({{
  fit <- bas.lm({formula}, d, prior = "g-prior", alpha = nrow(d), modelprior = uniform(), {how})
  coef(fit)
}})
cat(elapsed, length(fit$postprobs), fit$probne0[2])
"""


def analyse(formula, data, prior="unit-information"):
    fit = ba.fit(formula, data, prior=prior, model_prior="uniform", search="exact", progress=False)
    fit.coefficients()
    return fit


def run(setup):
    growth = ba.dataset("fls_growth")
    analyse("y ~ .", growth.iloc[:, :5], "robust").predict()  # Loads the kernels.
    rate = plain_columns(setup, growth)
    factors_and_interactions(setup)
    after_the_fit(growth)
    tall()
    if setup.external:
        data = pd.read_csv(setup.external / "ozone35.csv")
        taken = seconds(lambda: analyse("y ~ .", data), 1)
        show("Ozone35, 2^35 models", f"{taken:.1f} s", rate and 2**35 / taken / rate)


def plain_columns(setup, growth):
    how = 'method = "deterministic", n.models = 2^20'
    peer = setup.r("BAS", BAS.format(formula="y ~ .", how=how), growth.iloc[:, :21])
    rate = peer and peer[1] / peer[0]
    if peer:
        gap = abs(analyse("y ~ .", growth.iloc[:, :21]).inclusion.iloc[0] - peer[2])
        show("BAS, FLS, 20 terms", f"{peer[0]:.1f} s; differs by {gap:.0e}")
    for terms, repeats, target in [(20, 15, ">= 300"), (30, 3, ">= 10,000")]:
        data = growth.iloc[:, : terms + 1]
        fixed = seconds(lambda data=data: analyse("y ~ .", data), repeats)
        speed = f"{fixed:.4g} s; {2**terms / fixed / 1e6:,.0f}M models/s"
        show(f"FLS, {terms} terms, g = 72", speed, rate and 2**terms / fixed / rate, target)
        for prior in ("zellner-siow", "hyper-g", "robust"):
            taken = seconds(lambda d=data, p=prior: analyse("y ~ .", d, p), repeats)
            show(f"  {prior}, against fixed g", f"{taken:.4g} s", taken / fixed, "<= 3")
    code = "import bayesavg as ba; ba.fit('y ~ .', ba.dataset('fls_growth').iloc[:, :31]).predict()"
    show("  peak memory, with predictions", f"{peak_megabytes(code):.0f} MB")
    return rate


def factors_and_interactions(setup):
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.standard_normal((300, 12))).add_prefix("x")
    for name, levels in {"f": "abc", "g": "abcd", "h": "ab"}.items():
        data[name] = random.choice(list(levels), 300)
    data["y"] = data["x0"] * (data["f"] == "a") + data["x1"] + random.standard_normal(300)
    terms = "f*x0 + g*x1 + x0:x1 + h*x2 + x3*x4 + " + " + ".join(f"x{j}" for j in range(5, 12))
    formula = f"y ~ {terms}"
    models = analyse(formula, data).n_models
    # BAS keeps a factor's columns together only when it samples without replacement.
    how = f'method = "BAS", force.heredity = TRUE, n.models = {models}'
    peer = setup.r("BAS", BAS.format(formula=formula, how=how), data)
    rate = peer and peer[1] / peer[0]
    if peer:
        show("BAS, factors and interactions", f"{peer[0]:.1f} s; {peer[1]:,.0f} models")
    for label, each in [
        ("Factors and interactions", formula),
        ("  (f + g + 5 numbers)^2", "y ~ (f + g + x0 + x1 + x2 + x3 + x4)^2"),
    ]:
        count, taken = analyse(each, data).n_models, seconds(lambda f=each: analyse(f, data), 15)
        show(label, f"{taken:.4g} s; {count:,} models", rate and count / taken / rate, ">= 300")


def after_the_fit(growth):
    new = growth.sample(10_000, replace=True, random_state=0)
    for terms in (15, 26):
        for prior in ("unit-information", "zellner-siow"):
            fit = analyse("y ~ .", growth.iloc[:, : terms + 1], prior)
            first = seconds(lambda fit=fit: fit.coefficients(0.95), 1)
            rows = seconds(lambda fit=fit: fit.predict(new), 1)
            label = f"Intervals, {terms} terms, {prior}"
            show(label, f"{first:.2f} s; 10,000 rows {rows:.1f} s")


def tall():
    random = np.random.default_rng(0)
    data = pd.DataFrame(random.standard_normal((1_000_000, 21))).add_prefix("x")
    taken, values = seconds(lambda: analyse("x0 ~ .", data), 3), data.to_numpy()
    once = seconds(lambda: np.linalg.qr(values, mode="r"), 3)
    show("A million rows, 20 terms, against one QR", f"{taken:.2f} s", taken / once)
