"""scikit-learn estimators that average over every subset of the features."""

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

try:
    from joblib import effective_n_jobs
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.feature_selection import SelectorMixin
    from sklearn.utils import check_random_state
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "bayesavg.sklearn needs scikit-learn 1.6 or later: pip install 'bayesavg[sklearn]'."
    ) from error

from bayesavg.api.regression import fitting
from bayesavg.core.arrays import Bools, Floats
from bayesavg.core.checks import number_between, one_of
from bayesavg.core.errors import InputError, quoted

__all__ = ["BMAClassifier", "BMARegressor"]

_REGRESSION_FAMILIES = ("gaussian", "poisson", "negative-binomial", "gamma")


class _Average(SelectorMixin, BaseEstimator):  # type: ignore[misc]
    """What the estimators share: the call to `bayesavg.fit`, and selection by inclusion."""

    def __init__(
        self,
        prior: Any,
        model_prior: Any,
        search: str,
        max_size: int | None,
        precision: float,
        threshold: float,
        random_state: int | np.random.RandomState | None,
        n_jobs: int | None,
    ) -> None:
        self.prior = prior
        self.model_prior = model_prior
        self.search = search
        self.max_size = max_size
        self.precision = precision
        self.threshold = threshold
        self.random_state = random_state
        self.n_jobs = n_jobs

    @property
    def feature_importances_(self) -> Floats:
        """The inclusion probabilities, which need not sum to 1."""
        check_is_fitted(self)
        return self.inclusion_

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")  # validation sets n_features_in_ even if the fit then fails

    def _validate_training(self, X: ArrayLike, y: ArrayLike, **checks: bool) -> tuple[Floats, Any]:
        self.__dict__.pop("fit_", None)  # a failed refit must not leave the old fit under new names
        self._least_inclusion()
        x, target = validate_data(self, X, y, dtype=np.float64, ensure_min_samples=2, **checks)
        return x, target

    def _average(self, x: Floats, y: ArrayLike, **likelihood: Any) -> tuple[float, Floats]:
        """Fit, and return the posterior means of the intercept and the slopes."""
        self.fit_ = fitting.fit(
            self._named(x),
            y,
            prior=self.prior,
            model_prior=self.model_prior,
            search=self.search,
            max_size=self.max_size,
            precision=self.precision,
            seed=self._seed(),
            workers=effective_n_jobs(self.n_jobs),
            progress=False,
            **likelihood,
        )
        self.inclusion_: Floats = np.array(self.fit_.inclusion, dtype=np.float64)
        means = self.fit_.coefficients()["mean"].to_numpy(copy=True)
        return float(means[0]), means[1:]

    def _predict(self, X: ArrayLike, of: str = "mean") -> pd.DataFrame:
        check_is_fitted(self)
        x = validate_data(self, X, dtype=np.float64, reset=False)
        return self.fit_.predict(self._named(x), of=of, level=None)

    def _named(self, x: Floats) -> pd.DataFrame:
        """Named as `get_feature_names_out` names them, so that `fit_` agrees with it."""
        names = getattr(self, "feature_names_in_", [f"x{j}" for j in range(x.shape[1])])
        return pd.DataFrame(x, columns=names)

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(2**31 - 1))

    def _least_inclusion(self) -> float:
        if self.threshold in (0, 1):
            return self.threshold
        return number_between("threshold", self.threshold, 0, 1)

    def _get_support_mask(self) -> Bools:
        return self.feature_importances_ >= self._least_inclusion()


class BMARegressor(RegressorMixin, _Average):  # type: ignore[misc]
    """Regression averaged over subsets of the features, which also selects features.

    Parameters
    ----------
    family
        ``"gaussian"``, ``"poisson"``, ``"negative-binomial"`` or ``"gamma"``.
    prior, model_prior, search, max_size, precision
        As in `bayesavg.fit`.
    threshold
        `transform` keeps the features whose inclusion probability is at least this.
    random_state, n_jobs
        The samplers' seed and the number of threads, by scikit-learn's conventions.

    Attributes
    ----------
    coef_, intercept_
        Posterior means on the link scale, counting a feature left out as zero.
    inclusion_, feature_importances_
        Each feature's posterior inclusion probability.
    fit_
        The `bayesavg.Fit`, with intervals, models and notices.
    """

    def __init__(
        self,
        *,
        family: str = "gaussian",
        prior: Any = "auto",
        model_prior: Any = "auto",
        search: str = "auto",
        max_size: int | None = None,
        precision: float = 0.005,
        threshold: float = 0.5,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            prior, model_prior, search, max_size, precision, threshold, random_state, n_jobs
        )
        self.family = family

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """There is no `sample_weight`: a linear model's weights are precisions, not repeats."""
        family = one_of("family", self.family, _REGRESSION_FAMILIES)
        x, target = self._validate_training(X, y, y_numeric=True)
        self.intercept_, self.coef_ = self._average(x, target, family=family)
        return self

    def predict(self, X: ArrayLike, return_std: bool = False) -> Floats | tuple[Floats, Floats]:
        """The posterior mean and, with `return_std`, the sd of a new observation."""
        table = self._predict(X, "observation" if return_std else "mean")
        mean = table["mean"].to_numpy(copy=True)
        return (mean, table["sd"].to_numpy(copy=True)) if return_std else mean

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = self.family != "gaussian"
        return tags


class BMAClassifier(ClassifierMixin, _Average):  # type: ignore[misc]
    """Two-class regression averaged over subsets of the features, which also selects features.

    `link` is ``"logit"``, ``"probit"`` or ``"cloglog"``, and applies to the probability of
    ``classes_[1]``. The other parameters and the attributes are those of `BMARegressor`, except
    that `coef_` has shape (1, features) and `intercept_` (1,), as in `LogisticRegression`.
    """

    def __init__(
        self,
        *,
        link: str = "logit",
        prior: Any = "auto",
        model_prior: Any = "auto",
        search: str = "auto",
        max_size: int | None = None,
        precision: float = 0.005,
        threshold: float = 0.5,
        random_state: int | np.random.RandomState | None = 0,
        n_jobs: int | None = None,
    ) -> None:
        super().__init__(
            prior, model_prior, search, max_size, precision, threshold, random_state, n_jobs
        )
        self.link = link

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        x, labels = self._validate_training(X, y)
        check_classification_targets(labels)
        self.classes_, is_event = np.unique(labels, return_inverse=True)
        if len(self.classes_) != 2:
            raise InputError(
                f"Only binary classification is supported. y has {len(self.classes_):,} "
                f"class(es): {quoted(self.classes_, 5)}."
            )
        intercept, slopes = self._average(x, is_event, family="binomial", link=self.link)
        self.intercept_, self.coef_ = np.array([intercept]), slopes[None, :]
        return self

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Posterior mean probabilities, in the order of `classes_`."""
        event = self._predict(X)["mean"].to_numpy()
        return np.column_stack([1 - event, event])

    def predict_log_proba(self, X: ArrayLike) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        likelier = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[likelier])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags
