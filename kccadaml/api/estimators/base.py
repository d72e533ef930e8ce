"""What the adapting estimators share: scikit-learn's input checks, the fit and its results."""

import logging
import os
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from joblib import Parallel, delayed
from scipy import sparse
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, ClassifierMixin, is_classifier
from sklearn.metrics import accuracy_score, r2_score
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    check_random_state,
    validate_data,
)

from kccadaml.api.estimators.inputs import (
    Stacked,
    as_column,
    has_label,
    label_name,
    labelled_rows,
    read_sample_domain,
    stack,
)
from kccadaml.api.estimators.old_model import OldEstimator, read_old_model
from kccadaml.api.estimators.validation import read_folds, with_context
from kccadaml.columns.old_model import OldModel
from kccadaml.core.arrays import Array, Matrix, append_columns
from kccadaml.core.errors import InputError, option
from kccadaml.core.problem import UserEstimator
from kccadaml.core.settings import (
    REASONS,
    KernelOptions,
    NonNegativeInt,
    Options,
    OutputOptions,
    make_grid,
    parse_options,
)
from kccadaml.io.frames import from_frame
from kccadaml.io.table import Table, normalise_text
from kccadaml.members.kcca_daml.step5_adapt import SEARCHES, GridSearch
from kccadaml.members.steps import FitOptions
from kccadaml.model.batches import BatchSample, check_batch
from kccadaml.model.fit import fit_model
from kccadaml.model.model import Model
from kccadaml.model.suggest import DrawOptions, draw_rows
from kccadaml.outputs.decisions import DecisionRule
from kccadaml.outputs.overwriting import check_outputs
from kccadaml.report.notes import validation_notes
from kccadaml.runtime.atomic import write_together
from kccadaml.runtime.runner import Result
from kccadaml.storage.model_file import write_model
from kccadaml.task.build import build_task
from kccadaml.task.domains import Domains
from kccadaml.task.encoding import matrix_domains
from kccadaml.task.old_scores import with_old_model
from kccadaml.task.row_context import read_groups

log = logging.getLogger(__name__)


class _Seed(Options):
    random_state: NonNegativeInt


def checked_matrix(estimator: Any, X: Any, reset: bool, allow_nan: bool = False) -> Matrix:
    X = validate_data(
        estimator,
        X,
        reset=reset,
        accept_sparse="csr",
        dtype=[np.float64, np.float32],
        ensure_all_finite="allow-nan" if allow_nan else True,
    )
    if sparse.issparse(X):
        X = sparse.csr_matrix(X, copy=True)
        X.sum_duplicates()
    return X


class DomainEstimator(BaseEstimator):
    old_model: Any
    _model: Model
    _old_estimator: OldEstimator | None  # gives the scores that `model_` needs

    __metadata_request__fit: ClassVar = dict.fromkeys(
        ("sample_domain", "groups", "times", "suggested"), True
    )
    __metadata_request__score: ClassVar = {"sample_domain": True}
    __metadata_request__predict: ClassVar = {"sample_domain": True}

    def _keep_parameters(self, arguments: dict[str, Any]) -> None:
        """scikit-learn reads their names from `__init__`'s signature, so each class lists all."""
        for name in arguments.keys() - {"self"}:
            setattr(self, name, arguments[name])

    def __sklearn_clone__(self) -> Self:
        """A clone shares the old model. scikit-learn's own would get an unfitted copy of it."""
        cloned: Self = BaseEstimator.__sklearn_clone__(copy(self).set_params(old_model=None))
        cloned.old_model = self.old_model
        return cloned

    @property
    def model_(self) -> Model:
        return self._model

    @property
    def evidence_(self) -> dict[str, Any]:
        return self.model_.evidence

    def predict(self, X: Any, sample_domain: Any = None) -> Array:
        """Each row's class or value. The model is the target's, whatever `sample_domain` says."""
        return self._decided(self._outputs(X, sample_domain))

    def _decided(self, outputs: Array) -> Array:
        predicted = self.model_.output_rule.point_predictions(outputs)
        return np.asarray(self.classes_[predicted]) if is_classifier(self) else predicted

    def score(self, X: Any, y: Any, sample_weight: Any = None, sample_domain: Any = None) -> float:
        """Accuracy or R² on the labelled rows; given `sample_domain`, on the target's, if any."""
        features = self._features(X, None, may_refuse=False)
        predicted = self._decided(self.model_.outputs_for_features(features))
        check_consistent_length(predicted, y, sample_weight)
        rows, truth = labelled_rows(y, sample_domain, self)
        weights = None if sample_weight is None else np.asarray(sample_weight)[rows]
        measure = accuracy_score if is_classifier(self) else r2_score
        return float(measure(truth, predicted[rows], sample_weight=weights))

    def explain(self, X: Any, reasons: int = REASONS) -> pa.Table:
        """Each row's prediction and its main reasons, as from `kccadaml predict --explain`."""
        features = self._features(X, None)
        return self.model_.explain_features(features, reasons)

    def suggest(
        self, X: Any, y: Any = None, n: int = 20, *, groups: Any = None, seed: int = 0
    ) -> tuple[Array, Array]:
        """Draw `n` of X's unlabelled rows to label next: their numbers in X, and their marks.

        `y` and `groups` are as in `fit`, which takes the marks as `suggested`.
        """
        options = parse_options(DrawOptions, {"n": n, "seed": seed})
        features = self._features(X, None, may_refuse=False)
        count = features.shape[0]
        check_consistent_length(features, y)
        is_labelled = np.zeros(count, bool) if y is None else has_label(y, None, self)
        groups = self.model_.schema.group if groups is None else groups
        if isinstance(groups, str):
            groups = from_frame(X).text(groups).to_pylist()
        if groups is not None:
            groups = read_groups([as_column(groups, "groups", count)], "groups", is_labelled)
        drawn = draw_rows(self.model_, features, is_labelled, groups, options)
        return drawn.rows, drawn.draws.marks()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a model file, which `load_model` and the command line open."""
        check_is_fitted(self, "_model")
        check_outputs({"model": Path(path)})
        write_together({Path(path): partial(write_model, self.model_)})

    def _fit(
        self,
        X: Any,
        y: Any,
        sample_domain: Any,
        weights: Any,
        groups: Any,
        times: Any,
        suggested: Any,
        output_options: OutputOptions,
    ) -> Self:
        given = self.get_params(deep=False)
        grid = make_grid(given["a"], given["lam"])
        kernel = parse_options(
            KernelOptions, {name: given[name] for name in KernelOptions.model_fields}
        )
        if not isinstance(seed := given["random_state"], int | np.integer):
            seed = check_random_state(seed).randint(2**31 - 1)
        seed = parse_options(_Seed, {"random_state": seed}).random_state
        given_X, X, for_classes = X, self._validate_X(X), is_classifier(self)
        old = read_old_model(given, given_X, y, for_classes, output_options.positive)
        old_classes, old_unit = (old.classes, old.model.label_unit) if old else (None, "")
        stacked = stack(y, sample_domain, weights, for_classes, bool(old), old_classes, old_unit)
        if (count := len(X) if not sparse.issparse(X) else X.shape[0]) != stacked.count:
            raise InputError(
                f"Found inconsistent numbers of samples: {count:,} in X, {stacked.count:,} in y."
            )
        named = {"group": groups, "time": times}
        named = {role: name for role, name in named.items() if isinstance(name, str)}
        old_estimator = old.estimator if old else None
        scores = old_estimator.score_table(given_X, count) if old_estimator else None
        domains, rows = self._domains(X, stacked, named, old.model if old else None, scores)
        if self._user_estimators() and not domains.source_names:
            raise InputError("teachers= are fitted to source rows. Give some, or leave it out.")
        taken = map(normalise_text, domains.schema.headers[1:])
        if (name := label_name(y)) and normalise_text(name) not in taken:
            domains = replace(domains, schema=replace(domains.schema, label=name))
        domains = replace(domains, schema=replace(domains.schema, label_unit=stacked.unit))
        domains = with_context(domains, rows, count, groups, times, suggested)
        task = build_task(domains, read_folds(given["cv"], stacked, domains, rows), seed)
        options = FitOptions(
            kernel, grid, output_options, self._user_estimators(), self._class_weights(stacked)
        )
        fitted = fit_model(task, options, partial(_run_on_joblib, given["n_jobs"]))
        if stacked.classes is not None:
            self.classes_ = stacked.classes
        self._model, self._old_estimator = fitted.model, old_estimator
        self.best_params_, evidence = fitted.model.best_params, fitted.model.fit_evidence
        self.cv_results_ = _cv_results(fitted.fit[SEARCHES][0], is_classifier(self))
        self.source_trust_ = {int(name): trust for name, trust in evidence.trust.items()}
        for note in validation_notes(evidence):
            log.warning("%s", note)
        return self

    def _validate_X(self, X: Any) -> Any:
        return checked_matrix(
            self, X, reset=True, allow_nan=self.__sklearn_tags__().input_tags.allow_nan
        )

    def _domains(
        self,
        X: Any,
        stacked: Stacked,
        named: dict[str, str],
        old_model: OldModel | None,
        old_scores: Table | None,
    ) -> tuple[Domains, Array]:
        """The domains, and their rows' indices in X.

        `named` has the group and time columns. `old_scores` are an old estimator's, for all of X.
        """
        if named:
            raise InputError(
                f"{option(next(iter(named)))} names a column, but X is read as a matrix. "
                "Pass one value for each row."
            )
        domains = matrix_domains(X[stacked.rows], stacked.y, stacked.domain, stacked.class_names)
        if old_model:
            rows = stacked.rows[stacked.domain < 0]
            target = X[rows] if old_scores is None else old_scores.take(rows)
            domains = with_old_model(domains, old_model, [target])
        return replace(domains, weights=stacked.weights), stacked.rows

    def _user_estimators(self) -> Sequence[UserEstimator]:
        return ()

    def _class_weights(self, stacked: Stacked) -> Array | None:
        return None

    def _features(self, X: Any, sample_domain: Any, may_refuse: bool = True) -> Matrix:
        check_is_fitted(self, "_model")
        matrix = checked_matrix(
            self, X, reset=False, allow_nan=self.__sklearn_tags__().input_tags.allow_nan
        )
        if sample_domain is not None:
            read_sample_domain(sample_domain, matrix.shape[0])
        if not (old := self._old_estimator):
            return self.model_.checked_features(matrix, may_refuse)
        features, summaries = self.model_.schema.encode_columns(matrix)
        features = append_columns(features, old.columns.encode(old.score_table(X, matrix.shape[0])))
        (sample := BatchSample()).add(matrix.shape[0], features.__getitem__, summaries, 0)
        check_batch(self.model_, sample, "X", may_refuse)
        return features

    def _outputs(self, X: Any, sample_domain: Any) -> Array:
        features = self._features(X, sample_domain)
        return self.model_.outputs_for_features(features)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class DomainClassifier(ClassifierMixin, DomainEstimator):
    __metadata_request__predict_proba: ClassVar = {"sample_domain": True}

    score = DomainEstimator.score

    def predict_proba(self, X: Any, sample_domain: Any = None) -> Array:
        """Each class's probability, (rows, classes), in the order of `classes_`."""
        outputs = self._outputs(X, sample_domain)
        assert isinstance(self.model_.output_rule, DecisionRule)
        return self.model_.output_rule.adjusted(outputs).T


def _run_on_joblib(n_jobs: int | None, tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    """`n_jobs` means what it does in scikit-learn, so `joblib.parallel_config` applies."""
    # joblib's Dask backend sends a large argument once, but only if it can see the arguments.
    calls = (delayed(call.func)(*call.args, **call.keywords) for call in map(partial, tasks))
    return list(Parallel(n_jobs=n_jobs, prefer="threads")(calls))


def _cv_results(search: GridSearch, of_classes: bool) -> dict[str, Any]:
    a, lam = search.grid.cell_a, search.grid.cell_lam
    cells = zip(a.tolist(), lam.tolist(), strict=True)
    return {
        "params": [{"a": one_a, "lam": one_lam} for one_a, one_lam in cells],
        "param_a": a,
        "param_lam": lam,
        "mean_test_score": 1 - search.error / 100 if of_classes else -search.error,
        **({"mean_test_brier": search.loss} if of_classes else {}),
        "rank_test_score": rankdata(np.nan_to_num(search.error), method="min").astype(int),
    }
