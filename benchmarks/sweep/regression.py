"""Linear, generalised and Cox fits under each search, and everything after a fit."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import bayesavg as ba
from benchmarks.sweep import Case


def table(size, family="gaussian"):
    """Correlated columns on unlike scales, of which five matter. A size is (rows, terms)."""
    rows, terms = size
    random = np.random.default_rng(rows + terms)
    x = random.standard_normal((rows, terms))
    x[:, 1:] += 0.6 * x[:, :-1]
    signal = x[:, :5] @ [0.5, 0, -0.3, 3 / rows**0.5, 0.2]
    data = pd.DataFrame(x * random.lognormal(0, 2, terms) + 5).add_prefix("x")
    if family == "cox":
        event, censoring = random.exponential([np.exp(-signal), np.full(rows, 2)])
        return data.assign(time=np.minimum(event, censoring).round(3) + 1e-3, y=event < censoring)
    draw = {
        "gaussian": lambda: random.normal(signal),
        "binomial": lambda: 1 * (random.logistic(signal) > 0.5),
        "poisson": lambda: random.poisson(np.exp(signal)),
        "negative-binomial": lambda: random.poisson(np.exp(signal) * random.gamma(2, 1, rows)),
        "gamma": lambda: random.gamma(3, np.exp(signal)),
    }
    return data.assign(y=draw[family]())


def fitting(
    name, sizes, steps=("print",), family="gaussian", formula="y ~ .", shell=None, **options
):
    """`shell` holds the further words of a command, if one is to be timed."""
    formula = formula.replace("y", "Surv(time, y)") if family == "cox" else formula
    options["family"] = family
    flags = [word for key, value in options.items() for word in (f"--{key}", value)]
    return Case(
        name,
        sizes,
        make=lambda size: table(size, family),
        call=lambda data: ba.fit(formula, data, progress=False, **options),
        steps={step: STEPS[step] for step in steps},
        command=() if shell is None else ["fit", "data.csv", formula, *flags, *shell],
    )


def drawing(*names):
    def draw(fit, _):
        for name in names:
            figure = Figure(layout="constrained")
            getattr(fit.plot, name)(ax=figure.subplots())
            figure.savefig("plot.png")

    return draw


def exporting(suffix):
    return lambda frame, _: ba.export(frame, f"table.{suffix}")


STEPS = {
    "print": lambda fit, _: str(fit),
    "intervals": lambda fit, _: fit.coefficients(0.95, signs=True),
    "conditional intervals": lambda fit, _: fit.coefficients(0.95, conditional=True),
    "Bayes factors": lambda fit, _: fit.bayes_factors(),
    "any of, sets, joint": lambda fit, _: (
        fit.probability(any_of=["x1", "x3"]),
        fit.credible_sets(),
        fit.joint_inclusion(["x0", "x1", "x3"]),
    ),
    "best predictive model": lambda fit, _: fit.best_model("prediction"),
    "all models": lambda fit, _: fit.models(2**20),
    "draws": lambda fit, _: fit.draws(),
    "predict means": lambda fit, data: fit.predict(data, level=None),
    "predict intervals": lambda fit, data: fit.predict(data),
    "predict observations": lambda fit, data: fit.predict(data, of="observation"),
    "log densities": lambda fit, data: fit.log_density(data),
    "survival of 2% of rows": lambda fit, data: fit.survival(data[::50]),
    "plots of terms": drawing("inclusion", "models", "density", "forest"),
    "plots of rows": drawing("residuals", "predictions"),
    "sensitivity": lambda fit, _: fit.sensitivity(),
    "report": lambda fit, _: fit.report("report.html"),
    "save": lambda fit, _: fit.save("fit.bma"),
    "load": lambda *_: ba.load("fit.bma"),
}
TERMS = ["print", "intervals", "conditional intervals", "Bayes factors", "any of, sets, joint"]
ROWS = ["predict means", "predict intervals", "predict observations", "log densities"]
OUTPUT = ["plots of terms", "plots of rows", "report", "save", "load"]
TALL = (150, 6), (1_000, 11), (10_000, 11)

CASES = [
    fitting(
        "Linear, more rows",
        ((60, 6), (1_000, 17), (10_000, 17)),
        [*TERMS, "draws", *ROWS, "sensitivity", *OUTPUT],
        shell=[],
    ),
    fitting(
        "Linear, more models",
        ((90, 7), (90, 16), (90, 19)),
        [*TERMS, "best predictive model", "all models"],
    ),
    fitting(
        "Linear, interactions",
        ((80, 7), (800, 7), (8_000, 7)),
        ["print", "Bayes factors"],
        formula="y ~ (x0 + x1 + x2 + x3 + C(x4 > 5))^2 + bs(x5, df=4) + poly(x6, 2)",
    ),
    fitting(
        "Linear, sampled",
        ((100, 40), (300, 300), (300, 3_000)),
        [*TERMS, "predict intervals", "best predictive model", *OUTPUT],
        shell=[],
    ),
    *(
        fitting(f"Linear, {search}", ((80, 12), (300, 32), (3_000, 32)), search=search, shell=[])
        for search in ("mc3", "adaptive", "window")
    ),
    fitting("Linear, ssvs", ((60, 6), (300, 12), (3_000, 12)), prior="ssvs"),
    fitting("Logistic", TALL, ["print", "intervals", *ROWS, "report"], "binomial", shell=[]),
    *(
        fitting(f"Binomial, {link}", TALL, [], "binomial", link=link)
        for link in ("probit", "cloglog")
    ),
    *(
        fitting(family.capitalize(), TALL, ROWS[2:], family)
        for family in ("poisson", "negative-binomial", "gamma")
    ),
    fitting("Cox", TALL, ["print", "predict intervals", "survival of 2% of rows"], "cox", shell=[]),
    *(
        fitting(f"{name}, sampled", ((60, 28), (300, 30), (300, 300)), family=family, shell=[])
        for name, family in (("Logistic", "binomial"), ("Cox", "cox"))
    ),
    Case(
        "Export",
        ((100, 9), (5_000, 9), (50_000, 9)),
        table,
        call=lambda frame: frame,
        steps={suffix: exporting(suffix) for suffix in ("csv", "xlsx", "md", "tex")},
    ),
]
