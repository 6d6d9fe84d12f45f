"""The result of `ba.mixture`."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from bayesavg.api import arguments
from bayesavg.api.jumps import measurements
from bayesavg.core.arrays import Floats
from bayesavg.core.checks import whole_number
from bayesavg.core.errors import InputError, Notice, quoted, unknown_name
from bayesavg.core.weights import normalise
from bayesavg.jumps.mixtures import criteria, labels
from bayesavg.jumps.mixtures.draws import Draws
from bayesavg.jumps.mixtures.sample import Sample
from bayesavg.jumps.mixtures.sampler import Visits
from bayesavg.report import numbers
from bayesavg.report.document import Document, Facts, Section, Summarised, Table

if TYPE_CHECKING:
    from bayesavg.api.jumps.mixture_plots import MixturePlots

_LEAST_DRAWS, _MOST_PAIRED_ROWS, _GRID = 40, 5_000, 301


class MixtureFit(Summarised):
    """The posterior over normal mixtures. `print` it for a summary.

    Methods that take `k` describe only the mixtures with that many components.
    """

    def __init__(
        self,
        data: pd.DataFrame,
        sample: Sample,
        visits: Visits,
        log_prior: Floats,
        method: str,
        notices: list[Notice],
    ) -> None:
        self.data = data
        """The rows and columns that were used."""
        self.method, self.notices = method, notices
        self._sample, self._visits, self._log_prior = sample, visits, log_prior
        self._relabelled: dict[int, Draws] = {}

    @property
    def components(self) -> "pd.Series[float]":
        """The posterior probability of each number of components, empty ones included."""
        return self._by_count(self._visits.probability, "probability")

    @property
    def components_error(self) -> "pd.Series[float]":
        """The Monte Carlo standard error of each."""
        return self._by_count(self._visits.errors, "error")

    @property
    def prior_components(self) -> "pd.Series[float]":
        return self._by_count(normalise(self._log_prior), "prior")

    @property
    def trace(self) -> pd.DataFrame:
        """The number of components after each sweep, with a column for each chain."""
        chains = pd.RangeIndex(1, len(self._visits.trace) + 1, name="chain")
        return pd.DataFrame(self._visits.trace.T, columns=chains, dtype=int).rename_axis("sweep")

    @property
    def converged(self) -> bool:
        """Whether the chains agreed, and reached the precision. If not, a notice says why."""
        return not any(each.kind == "not-converged" for each in self.notices)

    @property
    def diagnostics(self) -> dict[str, float]:
        """Chains, sweeps after warm-up, the largest error and R-hat, and k's effective size."""
        visits = self._visits
        sizes = {"chains": len(visits.trace), "steps": visits.trace.size, "error": visits.error}
        return sizes | {"effective_size": visits.effective_size, "r_hat": visits.r_hat}

    @property
    def plot(self) -> "MixturePlots":
        from bayesavg.api.jumps.mixture_plots import MixturePlots

        return MixturePlots(self)

    def density(
        self,
        at: Any = None,
        level: float = 0.95,
        *,
        columns: arguments.Names = (),
        k: int | None = None,
    ) -> pd.DataFrame:
        """The averaged density: `mean`, its Monte Carlo `error`, and a pointwise band.

        `columns` gives a marginal density. The rows are those of `at`, which for one column
        defaults to a grid, and for several to the data.
        """
        names = arguments.names("columns", columns) or list(self.data.columns)
        places = [self._place(name) for name in names]
        if at is None:
            at = self.data if len(names) > 1 else self._grid(places[0])
        new, span = self._rows(at, names), self._sample.span[places]
        draws = self._draws(k).margin(places).thinned(max(200, 10**7 // len(new)))
        points = (new.to_numpy() - self._sample.midpoint[places]) / span
        table = criteria.densities(draws, points, arguments.checked_level(level)) / span.prod()
        by_value = len(names) == 1 and not isinstance(at, pd.Series | pd.DataFrame)
        index = pd.Index(new[names[0]]) if by_value else new.index
        return pd.DataFrame(table, index, ["mean", "error", "lower", "upper"])

    def parameters(self, k: int | None = None, level: float | None = None) -> pd.DataFrame:
        """Posterior medians of each component's weight, mean and sd, with labels made consistent.

        `k` defaults to the most probable number. A `level` adds intervals. With several columns
        there is a row for each component and column.
        """
        draws, sample = self._labelled(k), self._sample
        count, names = int(draws.counts[0]), self.data.columns
        values = {
            "weight": np.repeat(draws.weight, len(names)),
            "mean": draws.mean * sample.span + sample.midpoint,
            "sd": np.linalg.norm(draws.root, axis=2) * sample.span,
        }
        shares = {"": 0.5}
        if level is not None:
            shares |= {
                "_lower": (1 - arguments.checked_level(level)) / 2,
                "_upper": (1 + level) / 2,
            }
        table = {
            name + suffix: np.quantile(value.reshape(len(draws), -1), share, axis=0)
            for name, value in values.items()
            for suffix, share in shares.items()
        }
        frame = pd.DataFrame(table, self._by_component_and_column(count))
        return frame if len(names) > 1 else frame.droplevel("column")

    def covariances(self, k: int | None = None) -> pd.DataFrame:
        """Each component's posterior mean covariance matrix, labelled as in `parameters`."""
        draws, span = self._labelled(k), self._sample.span
        mean = (draws.covariance * np.outer(span, span)).reshape(len(draws), -1, len(span)).mean(0)
        return pd.DataFrame(mean, self._by_component_and_column(draws.counts[0]), self.data.columns)

    def membership(self, at: Any = None, *, k: int | None = None) -> pd.DataFrame:
        """The probability that each row came from each of the components in `parameters`."""
        new = self._rows(at, list(self.data.columns))
        draws = self._labelled(k).thinned(max(100, 10**7 // len(new)))
        shares = labels.mean_memberships(draws, self._sample.scale(new.to_numpy()))
        return pd.DataFrame(shares, new.index, _numbered(shares.shape[1]))

    def co_clustering(self, at: Any = None, *, k: int | None = None) -> pd.DataFrame:
        """The probability that two rows share a component. `at` defaults to the data."""
        new = self._rows(at, list(self.data.columns))
        if len(new) > _MOST_PAIRED_ROWS:
            raise InputError(
                f"Co-clustering pairs at most {_MOST_PAIRED_ROWS:,} rows; got {len(new):,}. "
                "Pass some of them, as in co_clustering(result.data.sample(1000))."
            )
        draws = self._draws(k).thinned(max(400, 10**9 // len(new) ** 2))
        together = labels.co_clustering(draws, self._sample.scale(new.to_numpy()))
        return pd.DataFrame(together, new.index, new.index)

    def dic(self) -> pd.DataFrame:
        """DIC, its Monte Carlo error and its parts, for each k that was drawn often enough."""
        points, draws = self._sample.scale(self.data.to_numpy()), self._visits.draws
        most, log_unit = max(100, 10**7 // len(points)), np.log(self._sample.span).sum()
        counts = np.flatnonzero(np.bincount(draws.counts) >= _LEAST_DRAWS)
        rows = [criteria.dic(draws.given(int(k)).thinned(most), points, log_unit) for k in counts]
        return pd.DataFrame(rows, pd.Index(counts, name="components"))

    def replicate(self, count: int = 1, *, k: int | None = None, seed: int = 0) -> Floats:
        """New data sets from the posterior predictive distribution: (count, row, column)."""
        draws, random = self._draws(k), np.random.default_rng(whole_number("seed", seed, 0))
        if whole_number("count", count, 1) * self.data.size > 2 * 10**8:
            raise InputError(f"{count:,} copies of the data would fill the memory. Ask for fewer.")
        chosen = random.choice(len(draws), count, replace=count > len(draws))
        new = [random.permutation(draws.simulate(each, len(self.data), random)) for each in chosen]
        return np.asarray(np.array(new) * self._sample.span + self._sample.midpoint)

    def check(self, level: float = 0.95, *, k: int | None = None, seed: int = 0) -> pd.DataFrame:
        """A posterior predictive check: statistics of the data beside those of replicates.

        `p_value` is the share of replicates above the observed value. Near 0 or 1, it marks a
        feature that the mixtures miss.
        """
        tails = [(1 - arguments.checked_level(level)) / 2, (1 + level) / 2]
        copies = self.replicate(int(np.clip(10**7 // self.data.size, 10, 1000)), k=k, seed=seed)
        observed = criteria.statistics(self.data.to_numpy()).ravel()
        each = criteria.statistics(copies.swapaxes(0, 1).reshape(len(self.data), -1))
        each = each.reshape(len(copies), -1)
        lower, upper = np.quantile(each, tails, axis=0)
        table = {"observed": observed, "lower": lower, "upper": upper}
        index = pd.MultiIndex.from_product(
            [self.data.columns, criteria.STATISTICS], names=["column", "statistic"]
        )
        frame = pd.DataFrame(table | {"p_value": (each > observed).mean(axis=0)}, index)
        return frame if self.data.shape[1] > 1 else frame.droplevel("column")

    def summary(self, k: int | None = None, level: float | None = None) -> Document:
        """The probable numbers of components, and the components of the most probable or of `k`."""
        run, parameters = self.diagnostics, self.parameters(k, level)
        used = f"{len(self.data):,} rows of {quoted(self.data.columns)}"
        facts = {
            "Data": used if len(self._sample.points) else f"none: the prior for {used}",
            "Sampler": f"{self.method}; {run['steps']:,} sweeps in {run['chains']} chains",
            "Mixing": f"effective size of k {run['effective_size']:,.0f}; R-hat {run['r_hat']:.3f}",
        }
        table = pd.concat([self.components, self.components_error, self.prior_components], axis=1)
        likely = table.index[table["probability"] >= 0.001]
        shown = table.loc[likely.min() : likely.max()].map(numbers.probability)
        rest = "Each other number has a probability below 0.001." * (len(shown) < len(table))
        title = f"Components when there are {self._labelled(k).counts[0]}"
        legend = "Posterior medians" + (f" and {level * 100:g}% intervals." if level else ".")
        sections: list[Section] = [
            Facts(facts),
            Table("Number of components", shown, rest),
            Table.of(title, parameters, legend),
        ]
        return Document.of("Normal mixture", sections, self.notices)

    def _by_count(self, values: Floats, name: str) -> "pd.Series[float]":
        counts = np.flatnonzero(self._log_prior > -np.inf)
        return pd.Series(values[counts], pd.Index(counts, name="components"), name=name)

    def _by_component_and_column(self, count: int) -> pd.MultiIndex:
        parts: list[Any] = [_numbered(count), self.data.columns]
        return pd.MultiIndex.from_product(parts, names=["component", "column"])

    def _draws(self, k: int | None, least: int = _LEAST_DRAWS) -> Draws:
        draws = self._visits.draws
        if k is not None and len(draws := draws.given(whole_number("k", k, 1))) < least:
            raise InputError(
                f"Only {len(draws)} of the draws have {k} components, too few to describe. "
                f"Fit again with min_components={k} and max_components={k}."
            )
        return draws

    def _labelled(self, k: int | None) -> Draws:
        draws = (
            self._draws(int(self._visits.probability.argmax()), 0) if k is None else self._draws(k)
        )
        if (count := int(draws.counts[0])) not in self._relabelled:
            points = self._sample.some_points(1_000)
            self._relabelled[count] = labels.relabel(draws.thinned(2_000), points)
        return self._relabelled[count]

    def _place(self, name: str) -> int:
        if name not in self.data:
            raise unknown_name("column", name, list(self.data.columns))
        return list(self.data.columns).index(name)

    def _grid(self, place: int) -> Floats:
        sample = self._sample
        return np.asarray(
            sample.midpoint[place] + sample.span[place] * np.linspace(-0.6, 0.6, _GRID)
        )

    def _rows(self, at: Any, names: list[str]) -> pd.DataFrame:
        """Points to evaluate at. Columns are matched by name if they have names, else by order."""
        if at is None:
            return self.data
        if isinstance(at, list | tuple | np.ndarray | int | float | np.number):
            is_one_row = len(names) > 1 and np.ndim(at) == 1
            frame = measurements.read([at] if is_one_row or np.isscalar(at) else at, names)
            if frame.shape[1] != len(names):
                raise InputError(f"Each point needs {len(names)} value(s), for {quoted(names)}.")
            frame = frame.set_axis(names, axis=1)
        else:
            frame = measurements.read(
                at.rename(names[0]) if isinstance(at, pd.Series) else at, names
            )
        new = measurements.numbers(frame, names)
        if new.empty or new.isna().any(axis=None):
            raise InputError("Give at least one point, with no missing values.")
        return new


def _numbered(count: int) -> pd.RangeIndex:
    return pd.RangeIndex(1, count + 1, name="component")
