"""The works that a report's methods paragraph may cite."""

from typing import NamedTuple


class Work(NamedTuple):
    short: str
    authors: str
    year: int
    source: str


_JASA = "Journal of the American Statistical Association"
WORKS = {
    "averaging": Work(
        "Hoeting et al.",
        "Hoeting, J. A., Madigan, D., Raftery, A. E. and Volinsky, C. T.",
        1999,
        "Bayesian model averaging: a tutorial. Statistical Science 14, 382-417.",
    ),
    "g": Work(
        "Zellner",
        "Zellner, A.",
        1986,
        "On assessing prior distributions and Bayesian regression analysis with g-prior "
        "distributions. In Bayesian Inference and Decision Techniques: Essays in Honor of "
        "Bruno de Finetti, 233-243. North-Holland.",
    ),
    "zellner-siow": Work(
        "Zellner and Siow",
        "Zellner, A. and Siow, A.",
        1980,
        "Posterior odds ratios for selected regression hypotheses. In Bayesian Statistics: "
        "Proceedings of the First International Meeting held in Valencia, 585-603.",
    ),
    "mixtures": Work(
        "Liang et al.",
        "Liang, F., Paulo, R., Molina, G., Clyde, M. A. and Berger, J. O.",
        2008,
        f"Mixtures of g priors for Bayesian variable selection. {_JASA} 103, 410-423.",
    ),
    "robust": Work(
        "Bayarri et al.",
        "Bayarri, M. J., Berger, J. O., Forte, A. and García-Donato, G.",
        2012,
        "Criteria for Bayesian model choice with application to variable selection. "
        "Annals of Statistics 40, 1550-1577.",
    ),
    "generalised": Work(
        "Li and Clyde",
        "Li, Y. and Clyde, M. A.",
        2018,
        f"Mixtures of g-priors in generalized linear models. {_JASA} 113, 1828-1845.",
    ),
    "normal-gamma": Work(
        "Raftery et al.",
        "Raftery, A. E., Madigan, D. and Hoeting, J. A.",
        1997,
        f"Bayesian model averaging for linear regression models. {_JASA} 92, 179-191.",
    ),
    "ssvs": Work(
        "George and McCulloch",
        "George, E. I. and McCulloch, R. E.",
        1993,
        f"Variable selection via Gibbs sampling. {_JASA} 88, 881-889.",
    ),
    "uniform-slab": Work(
        "Mitchell and Beauchamp",
        "Mitchell, T. J. and Beauchamp, J. J.",
        1988,
        f"Bayesian variable selection in linear regression. {_JASA} 83, 1023-1032.",
    ),
    "bic": Work(
        "Schwarz",
        "Schwarz, G.",
        1978,
        "Estimating the dimension of a model. Annals of Statistics 6, 461-464.",
    ),
    "aic": Work(
        "Akaike",
        "Akaike, H.",
        1974,
        "A new look at the statistical model identification. IEEE Transactions on Automatic "
        "Control 19, 716-723.",
    ),
    "aicc": Work(
        "Hurvich and Tsai",
        "Hurvich, C. M. and Tsai, C.-L.",
        1989,
        "Regression and time series model selection in small samples. Biometrika 76, 297-307.",
    ),
    "benchmark": Work(
        "Fernández et al.",
        "Fernández, C., Ley, E. and Steel, M. F. J.",
        2001,
        "Benchmark priors for Bayesian model averaging. Journal of Econometrics 100, 381-427.",
    ),
    "dilution": Work(
        "George",
        "George, E. I.",
        2010,
        "Dilution priors: compensating for model space redundancy. In Borrowing Strength: Theory "
        "Powering Applications, IMS Collections 6, 158-165.",
    ),
    "median": Work(
        "Barbieri and Berger",
        "Barbieri, M. M. and Berger, J. O.",
        2004,
        "Optimal predictive model selection. Annals of Statistics 32, 870-897.",
    ),
    "censored": Work(
        "Volinsky and Raftery",
        "Volinsky, C. T. and Raftery, A. E.",
        2000,
        "Bayesian information criterion for censored survival models. Biometrics 56, 256-262.",
    ),
    "multiplicity": Work(
        "Scott and Berger",
        "Scott, J. G. and Berger, J. O.",
        2010,
        "Bayes and empirical-Bayes multiplicity adjustment in the variable-selection problem. "
        "Annals of Statistics 38, 2587-2619.",
    ),
    "heredity": Work(
        "Chipman",
        "Chipman, H.",
        1996,
        "Bayesian variable selection with related predictors. Canadian Journal of Statistics 24, "
        "17-36.",
    ),
    "tempered": Work(
        "Zanella and Roberts",
        "Zanella, G. and Roberts, G.",
        2019,
        "Scalable importance tempering and Bayesian variable selection. Journal of the Royal "
        "Statistical Society B 81, 489-517.",
    ),
    "mc3": Work(
        "Madigan and York",
        "Madigan, D. and York, J.",
        1995,
        "Bayesian graphical models for discrete data. International Statistical Review 63, "
        "215-232.",
    ),
    "adaptive": Work(
        "Clyde et al.",
        "Clyde, M. A., Ghosh, J. and Littman, M. L.",
        2011,
        "Bayesian adaptive sampling for variable selection and model averaging. Journal of "
        "Computational and Graphical Statistics 20, 80-101.",
    ),
    "window": Work(
        "Madigan and Raftery",
        "Madigan, D. and Raftery, A. E.",
        1994,
        "Model selection and accounting for model uncertainty in graphical models using Occam's "
        f"window. {_JASA} 89, 1535-1546.",
    ),
}


class Bibliography:
    """Lists just the works that were cited."""

    def __init__(self) -> None:
        self._cited: set[Work] = set()

    def cite(self, *keys: str) -> str:
        works = [WORKS[key] for key in keys]
        self._cited.update(works)
        return f" ({'; '.join(f'{work.short} {work.year}' for work in works)})" if works else ""

    def entries(self) -> list[str]:
        by_author = sorted(self._cited, key=lambda work: work[1:])
        return [f"{work.authors} ({work.year}). {work.source}" for work in by_author]
