import argparse
import pkgutil
from pathlib import Path

from benchmarks.harness import Setup
from benchmarks.sweep import PARTS, SIZES

SUITES = {
    "exact": "exact:run",
    "sampling": "sampling:run",
    "wide": "sampling:wide",
    "generalised": "generalised:run",
    "startup": "startup:run",
    "files": "files:run",
    "tall": "tall:run",
    "evidence": "evidence:run",
    "bridge": "bridge:run",
    "predictive": "predictive:run",
    "mixtures": "mixtures:run",
    "networks": "networks:run",
    "ensemble": "ensemble:run",
    "dynamic": "dynamic:run",
    "cluster": "cluster:run",
    "sweep": "sweep:run",
    "first-runs": "sweep:first_runs",
}
PIECES = [f"{suite}:{part}" for suite in ("sweep", "first-runs") for part in PARTS]

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
parser.add_argument("--rscript", action="append", help="an R that has peers installed; repeatable")
parser.add_argument("--external", type=Path, help="folder of data that cannot be bundled")
sweep = parser.add_argument_group("the sweep", f"These run one part: {', '.join(PIECES)}.")
sweep.add_argument("--only", default="", help="the cases whose names match this pattern")
sweep.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES)
sweep.add_argument("--cpu", action="store_true", help="CPU time, for a machine that is busy")
options = parser.parse_args()
if unknown := set(options.suites) - {*SUITES, *PIECES}:
    parser.error(f"unknown suites: {', '.join(unknown)}")
for name in options.suites or SUITES:
    print(f"\n## {name}\n")
    suite, *parts = name.split(":")
    peers = options.rscript or ["Rscript"]
    setup = Setup(peers, options.external, parts, options.only, options.sizes, options.cpu)
    pkgutil.resolve_name(f"benchmarks.{SUITES[suite]}")(setup)
