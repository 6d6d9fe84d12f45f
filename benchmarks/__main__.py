import argparse
import pkgutil
from pathlib import Path

from benchmarks.harness import Setup

SUITES = {
    "exact": "exact:run",
    "sampling": "sampling:run",
    "wide": "sampling:wide",
    "generalised": "generalised:run",
    "startup": "startup:run",
    "files": "files:run",
    "evidence": "evidence:run",
    "bridge": "bridge:run",
    "predictive": "predictive:run",
    "mixtures": "mixtures:run",
    "networks": "networks:run",
    "ensemble": "ensemble:run",
    "dynamic": "dynamic:run",
}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
parser.add_argument("--rscript", action="append", help="an R that has peers installed; repeatable")
parser.add_argument("--external", type=Path, help="folder of data that cannot be bundled")
options = parser.parse_args()
if unknown := set(options.suites) - set(SUITES):
    parser.error(f"unknown suites: {', '.join(unknown)}")
for name in options.suites or SUITES:
    print(f"\n## {name}\n")
    suite = pkgutil.resolve_name(f"benchmarks.{SUITES[name]}")
    suite(Setup(options.rscript or ["Rscript"], options.external))
