"""What both classifiers share: input checks, and prediction from a fitted kernel model."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from kccadaml.arrays import Array, Matrix, winners
from kccadaml.numerics.predictor import Predictor
from kccadaml.numerics.selection.calibration import class_probabilities


class KernelClassifier(ClassifierMixin, BaseEstimator):
    classes_: Array
    _predictor: Predictor

    def decision_function(self, X: Any) -> Array:
        """Log-odds of the second class, (rows,), or a score for each class, (rows, classes)."""
        scores = self._scores(X)
        return scores[0] if len(scores) == 1 else scores.T

    def predict_proba(self, X: Any) -> Array:
        """Each class's probability, (rows, classes), in the order of `classes_`."""
        return class_probabilities(self._scores(X)).T

    def predict(self, X: Any) -> Array:
        """Each row's likeliest class."""
        best = winners(self._scores(X))
        return np.asarray(self.classes_[best])

    def _scores(self, X: Any) -> Array:
        check_is_fitted(self, "classes_")
        return self._predictor.scores(self._features(X, reset=False))

    def _features(self, X: Any, reset: bool) -> Matrix:
        X = validate_data(self, X, reset=reset, accept_sparse="csr", dtype=[np.float64, np.float32])
        if not sparse.issparse(X):
            return X
        X = sparse.csr_matrix(X, copy=True)
        X.sum_duplicates()
        return X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags
