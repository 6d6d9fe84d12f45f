"""Reading a CSV file, against pandas.read_csv."""

import statistics
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import bayesavg as ba
from benchmarks.harness import show

SHAPES = {"small": (200, 10), "medium": (10_000, 20), "large": (200_000, 20), "wide": (100, 5_000)}


def table(rows, columns, is_mixed):
    """Mixed tables have gaps, counts, categories with accents, and a name for each row."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(rows, columns)).round(5)).add_prefix("x")
    if is_mixed:
        for name in frame.columns[1::5]:
            frame[name] = random.choice(["north", "south", "Zürich", "east coast", None], rows)
        for name in frame.columns[2::5]:
            frame[name] = random.poisson(20, rows)
        frame["x0"] = frame["x0"].mask(random.random(rows) < 0.02)
        frame["x3"] = [f"id{number:07}" for number in range(rows)]
    return frame


def compare(ours, theirs, budget=1.5):
    """Median times, in turns, so that a change in the machine's load falls on both."""
    times, stop = [], time.perf_counter() + budget
    while len(times) < 4 or time.perf_counter() < stop:
        marks = [time.process_time()]
        for work in (ours, theirs):
            work()
            marks.append(time.process_time())
        times.append(np.diff(marks))
    return [statistics.median(each) for each in np.transpose(times[1:])]


def run(_):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "data.csv")
        for name, (rows, columns) in SHAPES.items():
            for kind in ("numeric", "mixed"):
                table(rows, columns, kind == "mixed").to_csv(path, index=False)
                ours, theirs = compare(lambda: ba.read(path), lambda: pd.read_csv(path))
                measured = f"{1e3 * ours:,.1f} ms; pandas {1e3 * theirs:,.1f} ms"
                what = f"Read CSV, {name} {kind}, {rows:,} x {columns:,}"
                show(what, measured, ours / theirs, "<= 1.5")
