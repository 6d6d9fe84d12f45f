"""The `bayesavg` command."""

import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from concurrent.futures import BrokenExecutor

from cyclopts import App, CycloptsError, Parameter

from bayesavg import InputError, ReliabilityWarning, __version__
from bayesavg.cli.compare import compare
from bayesavg.cli.datasets import datasets
from bayesavg.cli.dynamic import dynamic
from bayesavg.cli.ensemble import ensemble
from bayesavg.cli.fit import fit
from bayesavg.cli.mixture import mixture
from bayesavg.cli.network import network
from bayesavg.cli.predict import predict
from bayesavg.cli.sensitivity import sensitivity

_FAILED, _BAD_INPUT, _INTERRUPTED, _BROKEN_PIPE = 1, 2, 130, 141

app = App(
    name="bayesavg",
    help="Bayesian model averaging and model comparison.",
    version=__version__,
    default_parameter=Parameter(negative=()),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)
for command in (fit, predict, sensitivity, compare, mixture, network, ensemble, dynamic, datasets):
    app.command(command)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ReliabilityWarning)  # Printed as notices.
            app(list(arguments), exit_on_error=False, print_error=False)
    except (InputError, CycloptsError, BrokenExecutor) as error:
        print(f"Error: {error}", file=sys.stderr)
        return _FAILED if isinstance(error, BrokenExecutor) else _BAD_INPUT
    return 0


def main() -> None:
    gc.set_threshold(100_000)  # Imports make many objects and no garbage.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = run(sys.argv[1:])
        sys.stdout.flush()
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr, flush=True)
        os._exit(_INTERRUPTED)  # A normal exit would wait for a thread that is compiling.
    except BrokenPipeError:
        os._exit(_BROKEN_PIPE)
    gc.freeze()  # Spares the exit a last collection.
    sys.exit(status)
