"""A real Dask scheduler and two worker processes, on loopback."""

import contextlib
import subprocess
import sys


@contextlib.contextmanager
def dask_cluster(folder):
    """Yields a client. A worker that is killed is started again."""
    from distributed import Client

    file = str(folder / "scheduler.json")
    shared = ["--scheduler-file", file, "--host", "127.0.0.1", "--no-dashboard"]
    shared += ["--dashboard-address", "127.0.0.1:0"]
    worker = ["worker", *shared, "--nthreads", "1", "--local-directory", str(folder)]
    with contextlib.ExitStack() as cleanup:
        log = cleanup.enter_context((folder / "dask.log").open("w"))
        for command in (["scheduler", *shared, "--port", "0"], worker, worker):
            process = subprocess.Popen([sys.executable, "-m", "dask", *command], stderr=log)
            cleanup.callback(process.wait)
            cleanup.callback(process.terminate)
        client = Client(scheduler_file=file, timeout=120, set_as_default=False)
        cleanup.enter_context(client).wait_for_workers(2, timeout=120)
        yield client
