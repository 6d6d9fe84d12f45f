"""What a fit says about itself, for a reader who is new to model averaging."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from bayesavg.api.regression import tables
from bayesavg.api.regression.coefficients import errors as errors_of_means
from bayesavg.core.errors import Notice, quoted
from bayesavg.core.scales import evidence_label
from bayesavg.priors.coefficients import G
from bayesavg.regression.analysis import Analysis
from bayesavg.regression.families.generalised import Generalised
from bayesavg.regression.families.newton import CRITERION, LAPLACE, WALD
from bayesavg.regression.separation import separating_terms
from bayesavg.report.document import Facts, Notes, Table
from bayesavg.report.numbers import probability, ratio, significant

_MOST_ROWS = 60
_SHOWN_ODDS = 1e6
_NEGLIGIBLE = 1e-6


class Parts(NamedTuple):
    """The sections of the summary, in order."""

    warnings: Notes
    facts: Facts
    terms: Table
    sets: Table
    coefficients: Table
    models: Table
    notices: Notes


def title(analysis: Analysis) -> str:
    what = f"{analysis.family.response.title} of {analysis.design.encoder.response}"
    return f"Bayesian model averaging: {what}"


def parts(
    analysis: Analysis,
    coefficients: pd.DataFrame,
    models: pd.DataFrame,
    level: float | None,
    conditional: bool,
    notices: Sequence[Notice],
    most_terms: int = _MOST_ROWS,
) -> Parts:
    terms, hidden = _terms(analysis, most_terms)
    error = coefficients.attrs.get("interval_error", 0.0)
    sampled = f" Intervals come from a sample of models, with errors up to {error:.1g} sd."
    sampled *= error > _NEGLIGIBLE
    if analysis.posterior.errors and not conditional:
        coefficients = coefficients.assign(**{"error of mean": errors_of_means(analysis)})
    most = f" (the {len(terms):,} most probable of {len(terms) + hidden:,})" if hidden else ""
    if hidden:
        by_label = {term.label: term.columns for term in analysis.design.encoder.terms}
        coefficients = coefficients.loc[
            [
                *coefficients.index.intersection(["Intercept"]),
                *(c for t in terms.index for c in by_label[t]),
            ]
        ]
    every = "all models" if analysis.before_window is None else "the window's models"
    over = "the models that contain each" if conditional else f"{every}, as zero where left out"
    interval = "" if level is None else f", with {level * 100:g}% intervals"
    legend = "inclusion: the probability, given the data, that the term belongs in the model."
    legend += " error: its Monte Carlo standard error." * ("error" in terms)
    legend += " prior: the same before the data."
    legend += " Bayes factor: how many times the data multiplied the odds." * (
        "Bayes factor" in terms
    )
    return Parts(
        Notes("Warnings", [notice for notice in notices if notice.doubtful]),
        Facts(_facts(analysis)),
        Table(f"Which terms matter{most}", terms, legend),
        _sets(analysis),
        Table(
            f"Coefficients{interval}",
            _coefficients(
                analysis, coefficients, any(each.kind == "separation" for each in notices)
            ),
            f"Averaged over {over}.{sampled}",
        ),
        Table(
            "Most probable models",
            _models(models),
            f"These hold {models['probability'].sum():.1%} of the probability. log BF: the log "
            "Bayes factor against the model with no candidate terms.",
        ),
        Notes("Notices", [notice for notice in notices if not notice.doubtful]),
    )


def _facts(analysis: Analysis) -> dict[str, str]:
    space, g = analysis.space, analysis.shared_g
    shows_g = g is not None and not isinstance(analysis.prior, G)
    rules = [str(analysis.model_prior)]
    if space.parents:
        rules.append(
            f"{analysis.blocks.heredity} heredity "
            f"({'conditional' if space.conditional else 'renormalised'})"
        )
    if space.max_size < len(space):
        rules.append(f"at most {space.max_size - len(space) + len(analysis.blocks.free)} terms")
    if space.rivals:
        rules.append("exclusive terms")
    weighted = "" if analysis.design.rows.weights is None else ", weighted"
    size = tables.sizes(analysis)
    before, after = size.index.to_numpy() @ size[["prior", "posterior"]].to_numpy()
    return {
        "Rows": f"{analysis.design.n_rows:,}{weighted}",
        **_outcome(analysis),
        **_search(analysis),
        "Coefficient prior": f"{analysis.prior}, g = {g:.6g}" if shows_g else str(analysis.prior),
        **_forced(analysis),
        "Model prior": ", ".join(rules),
        "Mean model size": f"{after:.2f} terms (prior {before:.2f})",
    }


def _outcome(analysis: Analysis) -> dict[str, str]:
    """What only generalised linear and Cox models need to say."""
    if not isinstance(family := analysis.family, Generalised):
        return {}
    encoder, n = analysis.design.encoder, family.dimensions.rows
    facts = {}
    if encoder.classes:
        censored = " (censored)" if family.risk_sets else ""
        facts["Event"] = f"{encoder.event!r}, against {encoder.classes[0]!r}{censored}"
    if family.risk_sets is not None:
        ties = "Efron's" if (family.likelihood.steps > 1).any() else "Breslow's, or there are none"
        facts |= {"Events": f"{family.risk_sets.events.sum():,.10g}; ties: {ties}"}
    if name := family.response.dispersion:
        value = family.fit(analysis.best_columns).dispersion[0]
        facts[name.capitalize()] = f"{significant(value)} in the best model"
    how = {
        CRITERION: f"the {analysis.prior} criterion",
        WALD: "Li and Clyde's integrated Laplace approximation",
        LAPLACE: "Laplace's approximation",
    }[family.model.approximation]
    return facts | {"Evidence": f"{how}, with n = {n:,.10g}"}


def _coefficients(
    analysis: Analysis, coefficients: pd.DataFrame, is_separated: bool
) -> pd.DataFrame:
    cells = coefficients.drop(columns="inclusion").map(significant)
    if title := analysis.family.response.ratio:
        slopes = coefficients.drop("Intercept", errors="ignore")
        spread = np.maximum(slopes["mean"].abs(), slopes["sd"])
        for source, name in {"mean": title, "lower": "from", "upper": "to"}.items():
            if source in slopes:
                cells[name] = pd.Series(
                    [*map(ratio, slopes[source], spread, strict=True)], slopes.index, str
                )
    if is_separated:
        terms = analysis.design.encoder.terms
        marked = {name for term in separating_terms(analysis)[0] for name in terms[term].columns}
        cells["note"] = [
            "separates; size set by a prior" * (name in marked) for name in cells.index
        ]
    return cells.fillna("")


def _forced(analysis: Analysis) -> dict[str, str]:
    blocks, terms = analysis.blocks, analysis.design.encoder.terms
    under = "a flat prior" if (blocks.of_term < 0).any() else "the coefficient prior"
    names = quoted(terms[term].label for term in sorted(blocks.forced))
    return {"Always in": f"{names}, under {under}"} if blocks.forced else {}


def _search(analysis: Analysis) -> dict[str, str]:
    count, errors = analysis.posterior.n_models, analysis.posterior.errors
    if errors is None:
        window = "" if analysis.before_window is None else " in Occam's window"
        return {"Models": f"{count:,}{window}, each scored exactly"}
    accuracy = f"inclusion probabilities have errors up to {errors.inclusion.max(initial=0):.4f}"
    if errors.r_hat is None:
        how = f"{errors.steps:,} adaptive draws; {errors.unvisited:.1%} of the mass is unvisited"
    else:
        how = f"{errors.steps:,} steps of {analysis.problem.settings.chains} {errors.method} chains"
        accuracy += f"; R-hat {errors.r_hat.max(initial=1):.3f}"
    if math.isfinite(errors.effective_size):
        accuracy += f"; effective sample size {errors.effective_size:,.0f}"
    return {"Models": f"sampled: {how}", "Accuracy": accuracy}


def rival_terms(analysis: Analysis) -> pd.DataFrame:
    """The credible sets that leave a choice, as one term, or terms that enter as one, do not."""
    found = tables.sets(analysis, 0.95, 0.5)
    block = dict(zip(tables.term_index(analysis), analysis.blocks.of_term, strict=True))
    choices = found["terms"].map(lambda terms: len({block[term] for term in terms}))
    return found[choices > 1].reset_index(drop=True)


def _sets(analysis: Analysis) -> Table:
    found = rival_terms(analysis)
    cells = {
        "probability": found["probability"].map(probability),
        "correlation": found["correlation"].map("{:.2f}".format),
        "at least one of": found["terms"].map(", ".join),
    }
    legend = "These terms are too alike to tell apart, but together they almost surely matter."
    return Table(
        "Credible sets", pd.DataFrame(cells).set_axis(found.index + 1).rename_axis("set"), legend
    )


def _terms(analysis: Analysis, most: int) -> tuple[pd.DataFrame, int]:
    """The table of terms, and how many it leaves out."""
    prior, posterior = analysis.prior_shares, analysis.posterior
    before_in = tables.by_term(analysis, prior.inclusion, 1.0, "prior")
    before_out = tables.by_term(analysis, prior.exclusion, 0.0, "")
    after_in = tables.by_term(analysis, posterior.inclusion, 1.0, "inclusion")
    after_out = tables.by_term(analysis, posterior.exclusion, 0.0, "")
    ranked = np.argsort(-after_in.to_numpy(), kind="stable")
    shown = ranked[:most] if len(ranked) > most else np.sort(ranked)
    shares = np.column_stack([after_in, after_out, before_in, before_out])[shown]
    rows = [(probability(each[0]), probability(each[2]), *_verdict(*each)) for each in shares]
    columns = ["inclusion", "prior", "Bayes factor", "evidence"]
    table = pd.DataFrame(rows, after_in.index[shown], columns)
    if analysis.posterior.errors:
        table.insert(1, "error", tables.diagnostics(analysis)["error"].iloc[shown].map(probability))
    if analysis.before_window is not None:  # Odds within the window are no measure of evidence.
        table = table.drop(columns=["Bayes factor", "evidence"])
    return table, len(after_in) - len(shown)


def _verdict(
    after_in: float, after_out: float, before_in: float, before_out: float
) -> tuple[str, str]:
    if before_in == 0 or before_out == 0:
        return "", "always in" if before_in else "never in"
    log_factor = math.log(max(after_in, 1e-300) / max(after_out, 1e-300)) - math.log(
        before_in / before_out
    )
    if abs(log_factor) > math.log(_SHOWN_ODDS):
        return "> 1e6" if log_factor > 0 else "< 1e-6", evidence_label(log_factor)
    return significant(math.exp(log_factor), 3), evidence_label(log_factor)


def _models(models: pd.DataFrame) -> pd.DataFrame:
    columns = {
        "probability": models["probability"].map(probability),
        "log BF": models["log_bayes_factor"].map("{:z.2f}".format),
        **({"R2": models["r_squared"].map("{:z.3f}".format)} if "r_squared" in models else {}),
        "terms": models["terms"].map(lambda terms: " + ".join(terms) or "(none)"),
    }
    return pd.DataFrame(columns).set_axis(models.index + 1).rename_axis("rank")
