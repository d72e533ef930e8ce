"""KCCA-DAML as a scikit-learn classifier."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from joblib import Parallel, delayed
from scipy.stats import rankdata
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_consistent_length, check_random_state

from kccadaml.estimators.base import KernelClassifier
from kccadaml.estimators.inputs import encode_labels, labelled_rows
from kccadaml.numerics.base.cells import make_grid
from kccadaml.numerics.base.settings import FOLDS, Settings, check_whole
from kccadaml.numerics.method import adapt
from kccadaml.numerics.outcome import Outcome
from kccadaml.runner import Result


class KCCADAMLClassifier(KernelClassifier):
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
        Rows that stand in for all others. None is exact; "auto" is exact up to 10,000 rows.
    cv : int
        Folds of the labelled target rows.
    n_jobs : int or None
        joblib workers for kernel blocks, pairings and grid blocks.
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

    __metadata_request__fit: ClassVar = {"sample_domain": True}
    __metadata_request__score: ClassVar = {"sample_domain": True}

    def __init__(
        self,
        *,
        a: Any = None,
        lam: Any = None,
        kernel: str = "rbf",
        scale: str = "auto",
        n_landmarks: int | str | None = "auto",
        cv: int = FOLDS,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.a = a
        self.lam = lam
        self.kernel = kernel
        self.scale = scale
        self.n_landmarks = n_landmarks
        self.cv = cv
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_domain: Any = None) -> Self:
        """Fit on stacked rows. `sample_domain` is 0 or more for sources, below 0 for the target.

        An unlabelled row has None, NaN or -1, unless -1 is a source class. Without
        `sample_domain`, rows with None or NaN are the target and the rest the source.
        """
        grid = make_grid(self.a, self.lam)
        settings = Settings(self.kernel, self.scale, self.n_landmarks)
        n_folds = check_whole("cv", self.cv, 2)
        X = self._features(X, reset=True)
        classes, numbers, domain = encode_labels(y, sample_domain)
        check_consistent_length(X, numbers)
        if (domain >= 0).all():
            warnings.warn(
                "There are no target rows, so this is a source-only model. "
                "Pass sample_domain, negative on the target's rows.",
                UserWarning,
                stacklevel=2,
            )
        run = partial(_run_on_joblib, self.n_jobs)
        outcome = adapt(
            X, numbers, domain, len(classes), grid, settings, n_folds, self._seed(), run
        )
        self._predictor, self.classes_ = outcome.predictor, classes
        self.best_params_, self.evidence_ = outcome.best_params, outcome.evidence
        self.cv_results_ = _cv_results(outcome)
        sources = np.unique(domain[domain >= 0]).tolist()
        self.source_trust_ = dict(zip(sources, outcome.trust.tolist(), strict=True))
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, sample_domain: Any = None) -> float:
        """Accuracy on the labelled rows; given `sample_domain`, on the target's, if it has any."""
        predicted = self.predict(X)
        check_consistent_length(predicted, y, sample_weight)
        rows, truth = labelled_rows(y, self.classes_, sample_domain)
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        return float(accuracy_score(truth, predicted[rows], sample_weight=weights))

    def _seed(self) -> int:
        if isinstance(self.random_state, int | np.integer):
            return check_whole("random_state", self.random_state, 0)
        return int(check_random_state(self.random_state).randint(2**31 - 1))


def _run_on_joblib(
    n_jobs: int | None, function: Callable[..., Result], shared: Sequence[Any], items: Sequence[Any]
) -> list[Result]:
    parallel = Parallel(n_jobs=n_jobs, prefer="threads")
    return list(parallel(delayed(function)(*shared, item) for item in items))


def _cv_results(outcome: Outcome) -> dict[str, Any]:
    a, lam, choice = outcome.grid.cell_a, outcome.grid.cell_lam, outcome.choice
    cells = zip(a.tolist(), lam.tolist(), strict=True)
    return {
        "params": [{"a": one_a, "lam": one_lam} for one_a, one_lam in cells],
        "param_a": a,
        "param_lam": lam,
        "mean_test_score": 1 - choice.error / 100,
        "mean_test_brier": choice.brier,
        "rank_test_score": rankdata(np.nan_to_num(choice.error), method="min").astype(int),
    }
