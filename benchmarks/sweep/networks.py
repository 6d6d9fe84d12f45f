"""Bayesian networks under each score and search."""

import bayesavg as ba
from benchmarks.networks import simulate
from benchmarks.sweep import Case
from benchmarks.sweep.regression import drawing

RESULTS = {
    "print": lambda net, _: str(net),
    "links, graphs": lambda net, _: (net.links(), net.graphs()),
    "plots": drawing("graph", "edges"),
}


def searching(name, score, sizes, steps=(), shell=False, **options):
    """A size is (variables, rows)."""
    flags = [word for key, value in options.items() for word in (f"--{key}", value)]
    return Case(
        name,
        sizes,
        make=lambda size: simulate(*size, score),
        call=lambda data: ba.network(data, score, progress=False, **options),
        steps=dict(steps),
        command=["network", "data.csv", "--score", score, *flags] if shell else (),
    )


CASES = [
    # Two more variables make nine times the work.
    searching("BGe, exact", "bge", ((6, 80), (15, 700), (17, 700)), RESULTS, shell=True),
    searching("BGe, more rows", "bge", ((9, 300), (9, 30_000), (9, 300_000))),
    searching("BDeu, more rows", "bdeu", ((7, 300), (13, 3_000), (13, 30_000)), RESULTS),
    searching("BGe, 200 best graphs", "bge", ((6, 80), (11, 700), (14, 700)), graphs=200),
    *(
        searching(
            f"{score}, {search}",
            score.lower(),
            ((6, 200), (12, 800), (variables, 800)),
            RESULTS if variables > 20 else (),
            shell=score == "BDeu",
            search=search,
            precision=0.03,
        )
        for score, search, variables in (
            ("BGe", "tempered", 28),
            ("BDeu", "tempered", 28),
            ("BDeu", "partition", 16),
        )
    ),
]
