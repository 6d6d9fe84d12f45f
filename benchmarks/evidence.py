"""`ba.evidence` against dynesty and nautilus, each with its defaults, on one core.

By default the peers run on four problems, for at most 45 s each. EVIDENCE_WIDE=60 gives them all
22, for that many seconds each, and adds the harder problems of the test suite.

Our squared error is measured over seeds, and our time is that of a plain, unvectorised likelihood.
A peer runs once, so its squared error is the variance that its own run implies. For nautilus that
leaves out bias and the error of its volumes, which flatters it.
"""

import math
import os
import statistics
import sys
import time
import warnings
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

import numba
import numpy as np
from scipy import special, stats

import bayesavg as ba
from benchmarks.harness import installed, seconds, show

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from marginal import harder, problems

WIDE = float(os.environ.get("EVIDENCE_WIDE", 0))
RACED = problems.NAMES if WIDE else ["radiata_m1", "multinomial_simplex", "shells_2", "gaussian_10"]
PEER_SECONDS = WIDE or 45
SEEDS = 10


@dataclass
class Cost:
    squared_error: float
    seconds: float
    calls: float

    def __str__(self):
        return f"{self.squared_error**0.5:.4f}, {self.seconds:.2f} s, {self.calls:,.0f} calls"


def run(setup):
    loaded = {name: problems.load(name, setup.external) for name in problems.NAMES}
    loaded = {name: problem for name, problem in loaded.items() if problem}
    accuracy(loaded | ({name: build() for name, build in harder.BUILDERS.items()} if WIDE else {}))
    race({name: problem for name, problem in loaded.items() if name in RACED})
    workers()


def accuracy(loaded):
    scores = []
    for name, problem in loaded.items():
        start, model = time.perf_counter(), problem.model()
        with warnings.catch_warnings(action="ignore", category=ba.ReliabilityWarning):
            runs = [ba.evidence(model, seed=s, progress=False) for s in range(10 if WIDE else 3)]
        gaps = np.array([z.log_evidence - problem.log_z for z in runs])
        each = (time.perf_counter() - start) / len(runs)
        cost = Cost(np.mean(gaps**2), each, np.mean([z.calls for z in runs]))
        failed = sum(not z.converged for z in runs)
        show(f"{name}, vectorised" + f" ({failed} did not converge)" * bool(failed), str(cost))
        errors = [math.hypot(z.error, problem.reference_error) for z in runs]
        scores += [*(gaps / errors)[[z.converged for z in runs]]]
    show(f"coverage of 95% intervals, {len(scores)} runs", f"{np.mean(np.abs(scores) < 1.96):.1%}")


def race(loaded):
    peers = {name: work for name, work in PEERS.items() if installed(name)}
    call_ratios = []
    for name, problem in loaded.items() if peers else ():
        own = ours(problem)
        show(f"{name}: bayesavg (rms error, time, calls)", str(own))
        costs = [cost for peer in peers if (cost := timed(peer, problem))]
        if costs:
            best = min(cost.squared_error * cost.seconds for cost in costs)
            ratio = best / (own.squared_error * own.seconds)
            show("  squared error x time, to the better peer", "", ratio, ">= 20")
            best = min(cost.squared_error * cost.calls for cost in costs)
            call_ratios.append(best / (own.squared_error * own.calls))
            show("  squared error x calls, to the better peer", "", call_ratios[-1])
    if call_ratios:
        mean = statistics.geometric_mean(call_ratios)
        show("squared error x calls, geometric mean", "", mean, ">= 2")


def ours(problem):
    model = problem.model()
    runs = [ba.evidence(model, seed=seed, progress=False) for seed in range(SEEDS)]
    elapsed = seconds(lambda: ba.evidence(problem.model(vectorized=False), progress=False), 1)
    squared_error = np.mean([(z.log_evidence - problem.log_z) ** 2 for z in runs])
    return Cost(squared_error, elapsed, np.mean([z.calls for z in runs]))


def timed(peer, problem):
    prior, start, calls = problem.model().prior, time.perf_counter(), 0

    def log_likelihood(values):
        nonlocal calls
        calls += len(values) if values.ndim == 2 else 1
        if time.perf_counter() - start > PEER_SECONDS:
            raise TimeoutError
        if values.shape[-1] < prior.size:  # The last share of a simplex.
            values = np.append(values, np.maximum(1 - values.sum(-1, keepdims=True), 0), axis=-1)
        return problem.log_likelihood(values)

    # nautilus needs two dimensions, so a lone parameter gets an idle partner.
    dimension = max(prior.dimension, 2 if peer == "nautilus" else 1)
    try:
        # dynesty prints any exception that passes through it.
        with (
            warnings.catch_warnings(action="ignore"),
            redirect_stdout(None),
            redirect_stderr(StringIO()),
        ):
            found, variance = PEERS[peer](log_likelihood, from_cube(problem.prior), dimension)
    except TimeoutError:
        show(f"  {peer}", f"unfinished after {PEER_SECONDS:g} s")
        return None
    cost = Cost(variance, time.perf_counter() - start, calls)
    show(f"  {peer} (off by {found - problem.log_z:+.4f})", str(cost))
    return cost


def with_dynesty(log_likelihood, transform, dimension):
    sampler = installed("dynesty").NestedSampler(
        lambda t: float(log_likelihood(t)), transform, dimension, rstate=np.random.default_rng(0)
    )
    sampler.run_nested(print_progress=False)
    return sampler.results.logz[-1], sampler.results.logzerr[-1] ** 2


def with_nautilus(log_likelihood, transform, dimension):
    sampler = installed("nautilus").Sampler(
        transform, log_likelihood, n_dim=dimension, vectorized=True, seed=0
    )
    sampler.run()
    # Its own 1 / n_eff would overstate the variance, since the shells are strata.
    used = sampler.shell_n_eff > 0
    shares = np.exp((sampler.shell_log_l + sampler.shell_log_v)[used] - sampler.log_z)
    return sampler.log_z, shares**2 @ (1 / sampler.shell_n_eff[used] - 1 / sampler.shell_n[used])


PEERS = {"dynesty": with_dynesty, "nautilus": with_nautilus}


def from_cube(prior):
    """The peers' prior transform, for one point or many, without scipy.stats' overhead."""
    if isinstance(prior, problems.NormalGamma):
        shape, scale = prior.gamma.args[0], prior.gamma.kwds["scale"]

        def normal_gamma(u):
            tau = scale * special.gammaincinv(shape, u[..., -1:])
            slopes = prior.mean + special.ndtri(u[..., :-1]) / np.sqrt(prior.precision * tau)
            return np.concatenate([slopes, tau], axis=-1)

        return normal_gamma
    if (alpha := getattr(prior[0], "alpha", None)) is not None:

        def sticks(u):
            cuts = special.betaincinv(alpha[:-1], alpha.sum() - alpha.cumsum()[:-1], u)
            return -np.diff(np.cumprod(1 - cuts, axis=-1), prepend=1)

        return sticks
    families = {each.dist.name for each in prior}
    if families in ({"norm"}, {"uniform"}):
        low, high = np.transpose([each.ppf([0.25, 0.75]) for each in prior])
        standard = special.ndtri if families == {"norm"} else lambda u: u - 0.5
        scale = (high - low) / 2 / standard(0.75)
        return lambda u: (low + high) / 2 + scale * standard(u[..., : len(prior)])
    return lambda u: np.stack([each.ppf(u[..., i]) for i, each in enumerate(prior)], axis=-1)


def workers():
    @numba.njit(nogil=True)
    def costly(t):
        total = 0.0
        for i in range(20_000):
            total -= (math.sin(i * t[0]) / 200) ** 2
        return total - t[0] ** 2

    def work(count):
        return ba.evidence(
            costly, [stats.norm()], method="monte-carlo", workers=count, progress=False
        )

    costly(np.zeros(1))
    one, two = (seconds(lambda count=count: work(count), 1) for count in (1, 2))
    show("a costly compiled likelihood, 2 workers against 1", f"{two:.2f} s", one / two)
