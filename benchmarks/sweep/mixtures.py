"""Normal mixtures, with groups that overlap and groups that do not."""

import numpy as np
import pandas as pd

import bayesavg as ba
from benchmarks.sweep import Case
from benchmarks.sweep.regression import drawing

RESULTS = {
    "print": lambda fit, _: str(fit),
    "density": lambda fit, _: fit.density(),
    "membership": lambda fit, _: fit.membership(),
    "dic": lambda fit, _: fit.dic(),
    "check": lambda fit, _: fit.check(),
    "plots": drawing("components", "density", "co_clustering", "check", "trace"),
}


def grouped(name, columns, gap, sizes, steps=(), shell=False, **options):
    """A size is the rows. The three groups' centres are `gap` standard deviations apart."""

    def make(rows):
        random = np.random.default_rng(rows)
        group = random.choice(3, (rows, 1), p=[0.5, 0.3, 0.2])
        noise = random.normal(size=(rows, columns)) * (1 + group / 5)
        return pd.DataFrame(noise + gap * group / columns**0.5).add_prefix("x")

    return Case(
        name,
        sizes,
        make,
        call=lambda data: ba.mixture(data, progress=False, **options),
        steps=dict(steps),
        command=["mixture", "data.csv"] if shell else (),
    )


CASES = [
    grouped("One column", 1, 6, (70, 900, 9_000), RESULTS, shell=True),
    grouped("One column, overlapping", 1, 2.5, (300, 8_000, 80_000)),
    grouped(
        "One column, birth-death", 1, 6, (70, 400, 4_000), method="birth-death", precision=0.02
    ),
    grouped("Three columns", 3, 6, (70, 600, 6_000), RESULTS),
    grouped("Nine columns", 9, 9, (70, 250, 2_500)),
]
