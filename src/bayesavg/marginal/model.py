"""A model, described once for every estimator and sampler."""

from collections.abc import Callable
from typing import Any

from bayesavg.marginal.calls import LogFunction
from bayesavg.marginal.custom import Custom
from bayesavg.marginal.prior import Prior
from bayesavg.marginal.propriety import check_proper


class Model:
    """A log likelihood with a proper prior.

    Parameters
    ----------
    log_likelihood
        A plain or Numba-compiled function of the parameters. It must keep every constant, and
        may return -inf.
    prior
        A list of distributions, for a likelihood that takes an array of shape (d,), or a dict of
        them, for one that takes a dict. Each is a scipy.stats distribution of numbers, a
        `multivariate_normal`, `multivariate_t` or `dirichlet`, or your own object. That needs
        `sample(rng, count)`, returning shape (count, d), and `log_density(values)`, returning
        one normalised log density for each row. It may have `bounds`, as d pairs (lower, upper),
        or `simplex = True`. An object that is the whole prior may also have `names`.
    vectorized
        Whether the likelihood takes m points at once, along a new first axis, and returns m
        numbers.
    """

    def __init__(
        self, log_likelihood: Callable[[Any], Any], prior: Any, vectorized: bool = False
    ) -> None:
        self.prior = Prior(prior)
        for block in self.prior.blocks:
            if isinstance(block, Custom):
                check_proper(block)
        self.layout = self.prior.layout
        self.log_likelihood = LogFunction(log_likelihood, self.layout, bool(vectorized))

    def __repr__(self) -> str:
        return f"Model of {', '.join(map(str, self.layout.names))}"
