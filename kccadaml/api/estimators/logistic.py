"""Kernel logistic regression as a scikit-learn classifier."""

import warnings
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from kccadaml.api.estimators.base import checked_matrix
from kccadaml.api.estimators.inputs import encode_classes
from kccadaml.columns.outliers import find_outlier_bounds
from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError
from kccadaml.core.responses import Classes
from kccadaml.core.settings import KernelName, Options, PositiveFloat, parse_options
from kccadaml.kernels.kernel import plain_kernel
from kccadaml.kernels.logistic import fit_with_intercept
from kccadaml.kernels.predictor import Basis, KernelPredictor


class _Parameters(Options):
    C: PositiveFloat
    kernel: KernelName
    gamma: PositiveFloat | None
    tol: PositiveFloat
    max_iter: Annotated[int, Field(ge=1)]


class KernelLogisticRegression(ClassifierMixin, BaseEstimator):
    """Minimise the summed log-loss plus ||f||^2 / (2 C), with a free intercept.

    With the linear kernel this is scikit-learn's LogisticRegression(C=C).

    Parameters
    ----------
    C : float
        The inverse of the penalty on the function's kernel norm.
    kernel : "rbf", "linear", "polynomial" or "cosine"
        exp(-gamma d^2); gamma <x, z>; (1 + gamma <x, z> / 3)^3 on centred columns; the cosine.
    gamma : float or None
        None means 1 for the linear kernel, else one over the median squared distance.
    tol : float
        The gradient norm of the mean objective at which to stop.
    max_iter : int

    Attributes
    ----------
    classes_ : array
    dual_coef_ : array (scores, training rows)
    intercept_ : array (scores,)
    n_iter_ : int
    """

    def __init__(
        self,
        *,
        C: float = 50.0,
        kernel: str = "rbf",
        gamma: float | None = None,
        tol: float = 1e-7,
        max_iter: int = 5000,
    ) -> None:
        self.C = C
        self.kernel = kernel
        self.gamma = gamma
        self.tol = tol
        self.max_iter = max_iter

    def fit(self, X: Any, y: Any) -> Self:
        """Fit on labelled rows."""
        parse_options(_Parameters, {name: getattr(self, name) for name in _Parameters.model_fields})
        X = checked_matrix(self, X, reset=True)
        y = column_or_1d(y, warn=True)
        every_row = np.ones(len(y), bool)
        classes, numbers = encode_classes(y, is_empty=~every_row, in_source=every_row)
        if np.isnan(numbers).any():
            raise InputError("Input y contains None. Label every row, or use KCCADAMLClassifier.")
        check_consistent_length(X, numbers)
        self._bounds = find_outlier_bounds(X, every_row)
        X = self._bounds.apply(X)
        gamma = 1.0 if self.gamma is None and self.kernel == "linear" else self.gamma
        kernel = plain_kernel(self.kernel, X, np.ones(X.shape[1]), gamma, median_distance=1.0)
        penalty = 1 / (2 * self.C * len(numbers))
        self.dual_coef_, self.intercept_, self.n_iter_ = fit_with_intercept(
            kernel, X, numbers.astype(int), len(classes), penalty, self.tol, self.max_iter
        )
        if self.n_iter_ == self.max_iter:
            warnings.warn(
                f"No convergence in {self.max_iter} iterations. "
                "Raise max_iter, lower C or scale the columns.",
                ConvergenceWarning,
                stacklevel=2,
            )
        response, self.classes_ = Classes(len(classes)), classes
        self._predictor = KernelPredictor(Basis(kernel, X.copy()), self.dual_coef_, response)
        return self

    def decision_function(self, X: Any) -> Array:
        """Log-odds of the second class, (rows,), or a score for each class, (rows, classes)."""
        scores = self._scores(X)
        return scores[0] if len(scores) == 1 else scores.T

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, (rows, classes), in the order of `classes_`."""
        scores = self._scores(X)
        return self._predictor.response.predictions(scores).T

    def predict(self, X: Any) -> Array:
        """Each row's likeliest class."""
        scores = self._scores(X)
        return np.asarray(self.classes_[self._predictor.response.point_predictions(scores)])

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self, "classes_")
        X = self._bounds.apply(checked_matrix(self, X, reset=False))
        return np.asarray(self._predictor.scores(X) + self.intercept_[:, None])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
