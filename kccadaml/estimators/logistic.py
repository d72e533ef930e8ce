"""Kernel logistic regression as a scikit-learn classifier."""

import warnings
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_consistent_length, column_or_1d

from kccadaml.errors import InputError
from kccadaml.estimators.base import KernelClassifier
from kccadaml.estimators.inputs import encode_classes
from kccadaml.arrays import Array, Matrix
from kccadaml.numerics.base.settings import KERNELS, check_choice, check_whole
from kccadaml.numerics.geometry.kernel_fit import plain_kernel
from kccadaml.numerics.predictor import Predictor
from kccadaml.numerics.standalone import fit_with_intercept


class KernelLogisticRegression(KernelClassifier):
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
        self._check_parameters()
        X = self._features(X, reset=True)
        classes, numbers = encode_classes(column_or_1d(y, warn=True))
        check_consistent_length(X, numbers)
        gamma = 1.0 if self.gamma is None and self.kernel == "linear" else self.gamma
        kernel = plain_kernel(self.kernel, X, np.ones(X.shape[1]), gamma, sharpness=1.0)
        penalty = 1 / (2 * self.C * len(numbers))
        self.dual_coef_, self.intercept_, self.n_iter_ = fit_with_intercept(
            kernel, X, numbers, len(classes), penalty, self.tol, self.max_iter
        )
        if self.n_iter_ == self.max_iter:
            warnings.warn(
                f"No convergence in {self.max_iter} iterations. "
                "Raise max_iter, lower C or scale the columns.",
                ConvergenceWarning,
                stacklevel=2,
            )
        self._predictor, self.classes_ = Predictor(kernel, X.copy(), self.dual_coef_), classes
        return self

    def _scores(self, X: Matrix) -> Array:
        return np.asarray(super()._scores(X) + self.intercept_[:, None])

    def _check_parameters(self) -> None:
        check_choice("kernel", self.kernel, KERNELS)
        check_whole("max_iter", self.max_iter, 1)
        positive = {"C": self.C, "tol": self.tol, "gamma": 1 if self.gamma is None else self.gamma}
        for name, value in positive.items():
            if not isinstance(value, Real) or not 0 < float(value) < np.inf:
                raise InputError(f"{name} must be a finite number above 0, not {value!r}.")
