"""The command on USair, against importing pandas and Numba."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import seconds, show

FORMULA = "log(SO2) ~ temp + log(mfgfirms) + log(popn) + wind + precip + raindays"


def run(_):
    def timed(command, cache, repeats):
        env = os.environ | {"NUMBA_CACHE_DIR": cache}
        return seconds(
            lambda: subprocess.run(command, env=env, capture_output=True, check=True), repeats
        )

    command = [str(Path(sys.executable).with_name("bayesavg")), "fit", "usair", FORMULA]
    with tempfile.TemporaryDirectory() as cache:
        imports = timed([sys.executable, "-c", "import pandas, numba"], cache, 9)
        show("import pandas, numba", f"{imports:.2f} s")
        first = timed(command, cache, 1)
        show("bayesavg fit, first run ever", f"{first:.2f} s", first / imports, "<= 20")
        later = timed(command, cache, 9)
        show("bayesavg fit", f"{later:.2f} s", later / imports, "<= 3")
        with_report = [*command, "--report", os.path.join(cache, "report.html")]
        timed(with_report, cache, 1)
        reported = timed(with_report, cache, 5)
        show("with --report, against without", f"{reported:.2f} s", reported / later, "<= 4")
        helped = timed([command[0], "--help"], cache, 5)
        show("bayesavg --help", f"{helped:.2f} s", helped / imports)
