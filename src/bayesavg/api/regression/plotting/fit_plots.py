"""The figures of a fit that are about terms and models."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesavg.api import arguments
from bayesavg.api.arguments import Names
from bayesavg.api.regression import coefficients, tables
from bayesavg.api.regression.plotting.row_plots import RowPlots
from bayesavg.core.arrays import Bools, Floats, Ints
from bayesavg.core.checks import one_of, whole_number
from bayesavg.core.errors import InputError
from bayesavg.plots import chains, style
from bayesavg.plots.regression import models as model_plots
from bayesavg.plots.regression import terms as term_plots
from bayesavg.regression import estimates

Terms = int | Names | None
_MOST_NAMED = 200
_MOST_PAIRED = 15
_MOST_COLUMNS, _MOST_RANKS = 5_000, 2**20


class FitPlots(RowPlots):
    """The figures of a fit. Each method draws on `ax`, or on a new figure, and returns the axes.

    Where a method takes `terms`, give their names, or how many of the most probable to show. The
    default is as many as stay legible, and the figure says if it leaves some out.
    """

    def inclusion(self, terms: Terms = None, ax: Axes | None = None) -> Axes:
        """Each term's posterior inclusion probability, against its prior."""
        fit, (shown, note) = self._fit, self._leading(terms, style.room_for_rows(ax))
        columns = {
            "posterior": fit.inclusion,
            "prior": fit.prior_inclusion,
            "error": fit.inclusion_error,
            "forced": self._is_forced,
        }
        return term_plots.inclusion(pd.DataFrame(columns).iloc[shown], note, ax)

    def models(self, count: int = 100, terms: Terms = None, ax: Axes | None = None) -> Axes:
        """The `count` best models, as wide as they are probable, with their coefficients' signs."""
        analysis, (shown, note) = self._analysis, self._leading(terms, style.room_for_rows(ax))
        models, probability = self._best(count, _MOST_COLUMNS)
        widths = self._widths
        signs = estimates.mean_signs(analysis, models, 1 + (widths.cumsum() - widths)[shown])
        signs[widths[shown] > 1] = 0  # A factor's signs depend on its baseline.
        for row, block in enumerate(analysis.blocks.of_term[shown]):
            signs[row, (models != block).all(axis=1) & (block >= 0)] = np.nan
        table = pd.DataFrame(signs, tables.term_index(analysis)[shown])
        label = f"Cumulative probability of {self._these_models(len(models))}"
        return model_plots.image(table, probability, label, note, ax)

    def density(self, coefficient: str | None = None, ax: Axes | None = None) -> Axes:
        """A coefficient's posterior, with its spike at zero. The default is the most probable."""
        if coefficient is None:
            term = self._leading(1, 1)[0][0]
            coefficient = self._analysis.design.encoder.terms[term].columns[0]
        at = coefficients.position(self._analysis, coefficient)
        name = style.literal(coefficients.index(self._analysis)[at])
        label = f"Coefficient of {name}" if at else "Intercept"
        return term_plots.density(estimates.density(self._analysis, at), label, ax)

    def forest(
        self,
        terms: Terms = None,
        level: float = 0.95,
        conditional: bool = False,
        standardised: bool = True,
        ax: Axes | None = None,
    ) -> Axes:
        """Each coefficient's mean and interval: as odds, rate or hazard ratios where those exist.

        `standardised` gives the effect of one standard deviation of each column, or of the step
        from 0 to 1 in an indicator, so that one axis suits all. Otherwise the numbers are those of
        `Fit.coefficients`, whose `level` and `conditional` these are.
        """
        room, widths = style.room_for_rows(ax), self._widths
        shown, starts = self._leading(terms, room)[0], widths.cumsum() - widths
        columns = np.concatenate([starts[term] + np.arange(widths[term]) for term in shown])
        columns = columns[: room if terms is None else _MOST_NAMED]
        table = self._fit.coefficients(arguments.checked_level(level), conditional).tail(
            int(widths.sum())
        )
        note = style.leading(len(columns), len(table), "coefficients") if _is_count(terms) else ""
        table, unit = table.iloc[columns], "unit"
        if standardised:
            steps, unit = _typical_steps(*self._spreads(columns))
            table[["mean", "lower", "upper"]] *= steps[:, None]
        ratio = self._analysis.family.response.ratio
        effect = ratio.capitalize() if ratio else f"Change in {self._linear_predictor}"
        label = f"{effect} per {unit}, with {100 * level:g}% interval"
        label += ", if the term is in" if conditional else ""
        return term_plots.forest(table, label, ratio is not None, note, ax)

    def sizes(self, ax: Axes | None = None) -> Axes:
        """The number of terms in the model: prior against posterior."""
        return model_plots.sizes(self._fit.sizes(), ax)

    def cumulative(self, count: int = 1000, ax: Axes | None = None) -> Axes:
        """How much probability the best models hold, up to `count` of them."""
        probability = self._best(count, _MOST_RANKS)[1]
        total = probability.cumsum().clip(max=1)
        enough = min(int(np.searchsorted(total, 0.95)) + 1, len(total))
        note = f"{100 * total[enough - 1]:.3g}% lies in {self._these_models(enough)}"
        return model_plots.cumulative(total, note, ax)

    def joint(self, terms: Terms = None, ax: Axes | None = None) -> Axes:
        """For each pair of terms, the probability that both are in."""
        shown, note = self._leading(terms, min(style.room_for_rows(ax, taken=40), _MOST_PAIRED))
        if len(shown) < 2:
            raise InputError("Joint inclusion needs two terms or more.")
        table = self._fit.joint_inclusion(tables.term_index(self._analysis)[shown])
        return term_plots.joint(table, note, ax)

    def convergence(self, of: str = "inclusion", ax: Axes | None = None) -> Axes:
        """How a sampler's run went.

        "inclusion" draws each chain's running estimates for the terms with the largest errors.
        "size" and "log-posterior" draw the chains' paths.
        """
        one_of("thing to draw", of, ["inclusion", "size", "log-posterior"])
        errors, search = self._analysis.posterior.errors, self._fit.search
        if errors is None or (past := errors.history) is None:
            raise InputError(
                f"The {search.method} search sums over its models, so it has no convergence to "
                'draw. This plot is for search="tempered", "mc3" or "adaptive".'
            )
        if of == "inclusion":
            terms, members = tables.term_index(self._analysis), self._analysis.blocks.members
            names = [" + ".join(terms[list(members[block])]) for block in past.blocks]
            note = f"The least precise terms. Largest error {search.error:.2g}"
            note += "" if search.r_hat is None else f", R-hat {search.r_hat:.3f}"
            return chains.running_estimates(past.steps, past.inclusion, names, note, ax)
        if not past.size.size:
            raise InputError('Adaptive sampling has no chains. Use of="inclusion".')
        draws = past.size + self._fit.sizes().index[0] if of == "size" else past.log_weight
        label = "Number of terms" if of == "size" else "Log posterior, unnormalised"
        steps = np.linspace(0, past.steps[-1], draws.shape[1])
        return chains.traces(draws, label, ax, steps=steps, step_label=chains.AFTER_WARM_UP)

    @property
    def _widths(self) -> Ints:
        return np.array([len(term.columns) for term in self._analysis.design.encoder.terms])

    @property
    def _is_forced(self) -> "pd.Series[bool]":
        return self._fit.prior_inclusion > 1 - 1e-12

    def _leading(self, terms: Terms, room: int) -> tuple[Ints, str]:
        """The terms to draw, the most probable first and forced ones last; and a note on them."""
        encoder = self._analysis.design.encoder
        if not encoder.terms:
            raise InputError("The formula has no terms to draw.")
        if _is_count(terms):
            count = room if terms is None else whole_number("terms", terms, 1)
            merit = (self._fit.inclusion - 2 * self._is_forced).to_numpy()
            shown = np.argsort(-merit, kind="stable")[:count]
            note = style.leading(len(shown), len(merit), "terms")
        else:
            shown, note = (
                np.array([*dict.fromkeys(map(encoder.find, arguments.names("terms", terms)))]),
                "",
            )
        if not 0 < len(shown) <= _MOST_NAMED:
            raise InputError(f"A figure shows from 1 to {_MOST_NAMED} terms; got {len(shown):,}.")
        return shown, note

    def _best(self, count: int, most: int) -> tuple[Ints, Floats]:
        if min(whole_number("count", count, 1), self._fit.n_models) > most:
            raise InputError(f"This figure shows at most {most:,} models; got {count:,}.")
        sample = self._analysis.best(count)
        return sample.models[: min(count, sample.ranked)], sample.probability[
            : min(count, sample.ranked)
        ]

    def _spreads(self, columns: Ints) -> tuple[Floats, Bools]:
        """Each of these columns' standard deviation, and whether it is an indicator."""
        if streamed := self._analysis.design.streamed:
            return streamed.sd[columns], streamed.is_indicator[columns]
        x = self._own.rows.x[:, columns]
        size = np.abs(x).max(axis=0).clip(min=np.finfo(float).tiny)  # Squares could overflow.
        return size * (x / size).std(axis=0, ddof=1), ((x == 0) | (x == 1)).all(axis=0)

    def _these_models(self, count: int) -> str:
        errors = self._analysis.posterior.errors
        if errors is None and count == self._fit.n_models:
            return f"all {count:,} models" if count > 1 else "the only model"
        is_rough = errors and any(each.kind == "model-probabilities" for each in errors.notices)
        best = f"the {count:,} best models" if count > 1 else "the best model"
        return best + (" sampled" if errors else "") + (" (rough)" if is_rough else "")


def _is_count(terms: Terms) -> bool:
    return terms is None or isinstance(terms, int | np.integer)


def _typical_steps(sd: Floats, is_indicator: Bools) -> tuple[Floats, str]:
    """For each column a change that is comparable with the others', and what to call it."""
    unit = "SD (0 to 1 for indicators)" if is_indicator.any() else "standard deviation"
    return np.where(is_indicator, 1.0, sd), "unit" if is_indicator.all() else unit
