"""Linear fits on files. The largest are streamed, and the others read whole."""

from functools import partial

import numpy as np
import pandas as pd

import bayesavg as ba
from benchmarks.sweep import Case

FORMULA = "y ~ a*site + log(b) + C(year) + poly(c, 2)"
SIZES = (20_000, 700_000, 7_000_000)


def written(kind, rows):
    random, size = np.random.default_rng(0), 20_000
    block = pd.DataFrame(random.gamma(3, size=(size, 5)).round(6), columns=[*"yabcw"])
    block["site"] = random.choice(["north", "south", "east", "west", None], size)
    block["year"] = random.integers(2010, 2020, size)
    if kind == "parquet":
        pd.concat([block] * (rows // size)).to_parquet("rows.parquet", index=False)
    else:
        header, body = block.to_csv(index=False).split("\n", 1)
        with open("rows.csv", "w") as file:
            file.writelines([header + "\n", *[body] * (rows // size)])
    return f"rows.{kind}", block.dropna().head(1000)


CASES = [
    Case(
        f"linear fit on a {kind} file",
        SIZES,
        partial(written, kind),
        lambda given: ba.fit(FORMULA, given[0], weights="w", progress=False),
        steps={
            "predict": lambda fit, given: fit.predict(given[1]),
            "sensitivity": lambda fit, _: fit.sensitivity(),
            "save": lambda fit, _: fit.save("fit.bma"),
            "load": lambda *_: ba.load("fit.bma"),
        },
        command=lambda given: ["fit", given[0], FORMULA, "--weights", "w"],
    )
    for kind in ("csv", "parquet")
]
