"""The paper's method alone, as a scikit-learn classifier."""

from typing import Any, ClassVar, Self

from kccadaml.api.estimators.base import DomainClassifier
from kccadaml.core.arrays import Array
from kccadaml.core.settings import FOLDS, OutputOptions


class KCCADAMLClassifier(DomainClassifier):
    """Adapt a kernel logistic regression from source domains to a target domain.

    After Liu, Sun, Liu and Luo, Acta Electronica Sinica 44(12), 2016, with a learned pairing.

    Parameters
    ----------
    a : number, list of numbers or None
        How far to move from the target-only weights towards the KCCA weights (eq. 11).
        A list is searched; None searches the paper's 0.5, 0.6 ... 1.5.
    lam : number, list of numbers or None
        How tightly those weights are held against the source's log-loss (eq. 13).
        A list is searched; None searches the paper's 2**-4 ... 2**10.
    kernel : "rbf", "linear", "polynomial" or "cosine"
    scale : "auto", "none", "standard" or "range"
        How columns are scaled. "auto" decides from their spreads and the source's labels.
    n_landmarks : "auto", int or None
        Rows that stand in for all others. None is exact; "auto" decides by the rows' number.
    cv : int, a scikit-learn splitter, or a list of (train, test) row numbers
        Folds of the labelled target rows.
    n_jobs : int or None
        joblib workers for kernel blocks, pairings and grid blocks.
    old_model : a fitted estimator, a model from `load_model` or its path, or None
        With no source rows, w_S is fitted to this model's scores on the target.
    random_state : int, RandomState or None
        Decides folds and landmarks.

    Attributes
    ----------
    classes_ : array
    best_params_ : dict with keys "a" and "lam"
    cv_results_ : dict of arrays, one entry a cell
    evidence_ : dict
        Expected errors in percent with 95% intervals, for this model and three baselines,
        and a verdict. All come from the labelled target rows.
    source_trust_ : dict
        For each source's `sample_domain`, how far it was trusted, from 0 to 1.
    """

    __metadata_request__decision_function: ClassVar = {"sample_domain": True}

    def __init__(
        self,
        *,
        a: Any = None,
        lam: Any = None,
        kernel: str = "rbf",
        scale: str = "auto",
        n_landmarks: int | str | None = "auto",
        cv: Any = FOLDS,
        n_jobs: int | None = None,
        old_model: Any = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def fit(
        self,
        X: Any,
        y: Any,
        sample_domain: Any = None,
        groups: Any = None,
        times: Any = None,
        suggested: Any = None,
    ) -> Self:
        """Fit on stacked rows. `sample_domain` is 0 or more for sources, below 0 for the target.

        An unlabelled row has None, NaN or -1, unless -1 is a source class. Without
        `sample_domain`, rows with None or NaN are the target and the rest the source; or, with
        an old model, all rows are the target.
        `groups` has each row's entity, and `times` its date or number: the evidence is then for
        new entities, or for later rows.
        `suggested` has the marks from `suggest`, and None on all other rows.
        """
        return self._fit(
            X, y, sample_domain, None, groups, times, suggested, OutputOptions(method="kcca_daml")
        )

    def decision_function(self, X: Any, sample_domain: Any = None) -> Array:
        """Log-odds of the second class, (rows,), or a score for each class, (rows, classes)."""
        features = self._features(X, sample_domain)
        scores: Array = self.model_.predictor.scores(features)  # type: ignore[attr-defined]
        return scores[0] if len(scores) == 1 else scores.T
