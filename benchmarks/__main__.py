import argparse
from pathlib import Path

from benchmarks import exact, generalised, sampling, startup
from benchmarks.harness import Setup

SUITES = {
    "exact": exact.run,
    "sampling": sampling.run,
    "wide": sampling.wide,
    "generalised": generalised.run,
    "startup": startup.run,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)}; all by default")
parser.add_argument("--rscript", default="Rscript", help="the R that has the peers installed")
parser.add_argument("--external", type=Path, help="folder of data that cannot be bundled")
options = parser.parse_args()
if unknown := set(options.suites) - set(SUITES):
    parser.error(f"unknown suites: {', '.join(unknown)}")
for name in options.suites or SUITES:
    print(f"\n## {name}\n")
    SUITES[name](Setup(options.rscript, options.external))
