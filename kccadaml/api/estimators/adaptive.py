"""The combined model as a scikit-learn classifier and regressor."""

import logging
from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn import config_context
from sklearn.base import RegressorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted, has_fit_parameter

from kccadaml.api.estimators.base import DomainClassifier, DomainEstimator
from kccadaml.api.estimators.inputs import Stacked, is_frame, read_sample_domain, texts_as_frame
from kccadaml.columns.column import CONSTANT, ID_LIKE, IGNORED
from kccadaml.columns.inference import ONLY_IN_SOURCE
from kccadaml.columns.old_model import OldModel
from kccadaml.columns.options import COLUMN_OPTIONS, TableOptions
from kccadaml.core.arrays import Array, Matrix
from kccadaml.core.errors import InputError
from kccadaml.core.problem import Layout, UserEstimator
from kccadaml.core.settings import FOLDS, LEVEL, DecisionOptions, OutputOptions, parse_options
from kccadaml.io.frames import from_frame
from kccadaml.io.table import Table
from kccadaml.model.model import Model
from kccadaml.outputs.intervals import PredictionInterval
from kccadaml.task.domains import Domains
from kccadaml.task.encoding import build_domains

log = logging.getLogger(__name__)


class _Adaptive(DomainEstimator):
    method: str
    teachers: Any
    _applied_params: dict[str, Any]  # those of `_output_params` that `_model` follows

    def fit(
        self,
        X: Any,
        y: Any,
        sample_domain: Any = None,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
        suggested: Any = None,
    ) -> Self:
        """Fit on stacked rows. `sample_domain` is 0 or more for sources, below 0 for the target.

        An unlabelled row has None or NaN; for classes also -1, unless the source has that class.
        Without `sample_domain`, rows with None or NaN are the target and the rest the source;
        or, with an old model, all rows are the target.
        `groups` has each row's entity, and `times` its date or number: the evidence is then for
        new entities, or for later rows. Either may be the name of a frame's column.
        `suggested` has the marks from `suggest`, and None on all other rows.
        """
        stated, X = self._output_params(), texts_as_frame(X)
        options = parse_options(OutputOptions, stated | {"method": self.method})
        self._fit(X, y, sample_domain, sample_weight, groups, times, suggested, options)
        self._applied_params = stated
        return self

    @property
    def model_(self) -> Model:
        """With the parameters that need no refit as they are now, after any `set_params`."""
        model, stated = self._model, self._output_params()
        if stated != self._applied_params:
            options = parse_options(OutputOptions, stated)
            model = model.with_decision(options) if model.classes else model.at_level(options.level)
            self._model, self._applied_params = model, stated
        return model

    def _output_params(self) -> dict[str, Any]:
        names = (*DecisionOptions.model_fields, "level")
        return {name: copy(getattr(self, name, None)) for name in names}

    def _validate_X(self, X: Any) -> Any:
        if is_frame(X):
            table = from_frame(X)
            names = [name for name in table.headers.values() if name not in table.index]
            self.n_features_in_, self.feature_names_in_ = len(names), np.array(names, object)
            return table
        if stated := [
            n for n in (*COLUMN_OPTIONS, "site", "encoder", "fine_tune") if getattr(self, n)
        ]:
            raise InputError(f"{stated[0]}= needs named columns. Pass X as a DataFrame.")
        return super()._validate_X(X)

    def _domains(
        self,
        X: Any,
        stacked: Stacked,
        named: dict[str, str],
        old_model: OldModel | None,
        old_scores: Table | None,
    ) -> tuple[Domains, Array]:
        if not isinstance(X, Table):
            return super()._domains(X, stacked, named, old_model, old_scores)
        X = X if old_scores is None else X.beside(old_scores)
        encoders = {
            n: str(getattr(self, n)) for n in ("encoder", "image_encoder") if getattr(self, n)
        }
        label = next(name for name in ("y", "label", "kccadaml_label") if name not in X)
        columns = {name: getattr(self, name) for name in (*COLUMN_OPTIONS, "site", "fine_tune")}
        options = parse_options(TableOptions, {"label": label, **columns, **encoders, **named})
        stated = [name for name in options.named_columns if name != label]  # X has no label
        X = X.spelt_as([*stated, *(old_model.headers if old_model else ())])
        numbers = np.unique(stacked.domain[stacked.domain >= 0]).tolist()
        parts = [np.flatnonzero(stacked.domain == number) for number in [*numbers, -1]]
        parts = [rows for rows in parts if len(rows)]
        tables, ys = [X.take(stacked.rows[rows]) for rows in parts], [stacked.y[r] for r in parts]
        sides = tables[: len(numbers)], tables[len(numbers) :]
        domains = build_domains(*sides, ys, stacked.class_names, options, old_model)
        # The command line prints what it inferred, and here nothing would.
        unused = domains.schema.unused | dict.fromkeys(filter(None, [domains.schema.id]), ID_LIKE)
        for name, reason in unused.items():
            if reason not in (IGNORED, CONSTANT, ONLY_IN_SOURCE):
                log.warning("Column %r is not used: %s.", name, reason)
        order, names = np.concatenate(parts), list(map(str, numbers))
        domains = replace(domains, weights=stacked.weights[order], source_names=names)
        return domains, stacked.rows[order]

    def _user_estimators(self) -> Sequence[UserEstimator]:
        given = self.teachers if isinstance(self.teachers, list | tuple) else [self.teachers]
        return [_UserTeacher(estimator) for estimator in given if estimator is not None]

    def _features(self, X: Any, sample_domain: Any, may_refuse: bool = True) -> Matrix:
        check_is_fitted(self, "_model")
        if self.model_.schema.matrix:
            return super()._features(X, sample_domain, may_refuse)
        frame = X = texts_as_frame(X)
        if not is_frame(X):
            cells = np.asarray(X.toarray() if sparse.issparse(X) else X)
            if cells.shape[1:] != (self.n_features_in_,):
                raise InputError(f"X has shape {cells.shape}. Pass a frame with the fit's columns.")
            frame = dict(zip(self.feature_names_in_, cells.T.tolist(), strict=True))
        table = from_frame(frame).spelt_as(self.model_.schema.headers)
        if self._old_estimator:
            table = table.beside(self._old_estimator.score_table(frame, len(table)))
        if sample_domain is not None:
            read_sample_domain(sample_domain, len(table))
        return self.model_.checked_features(table, may_refuse)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class AdaptiveClassifier(DomainClassifier, _Adaptive):
    """Adapt to a target domain with KCCA-DAML, a student of source-fitted teachers, and pooling.

    Parameters
    ----------
    method : "auto", "kcca_daml", "source_only", "target_only" or "pooled"
        The model to ship. "auto" is the learners' weighted mean.
    class_weight : dict, "balanced" or None
        Multiplies each class's probability, as weighting its rows would.
    threshold : float or None
        The probability from which `positive`, or else the second of two classes, is predicted.
    recall, share : float or None
        Instead, the share of `positive`'s rows to find, or of the target's rows to flag.
    positive : a class or None
        The class that average precision is for. None is the rarer of two.
    cost : dict or None
        For some classes, the cost of missing one of its rows. The others cost 1.
        This and the four before it take effect as soon as they are set, with no refit.
    old_model : a fitted estimator, a model from `load_model` or its path, or None
        The model to start from. With one, no source rows are needed.
    old_scores : column name, list of them or None
        Instead, a frame's columns that hold an old model's probabilities or predictions.
    teachers : list of estimators or None
        Further teachers, each fitted to the source's features.
    site : column name or None
        A frame's column that names each row's hospital or store. Each gets its own figures.
    text, category, number, date, image, ignore : column name, list of them or None
        The kinds of a frame's columns, where they should not be inferred.
    encoder, image_encoder : name or folder of a pretrained model, or None
    fine_tune : bool
        Also tune the encoder on the source's labels, as one more teacher.
    a, lam, kernel, scale, n_landmarks, cv, n_jobs, random_state
        As in KCCADAMLClassifier.

    Attributes
    ----------
    classes_, best_params_, cv_results_, evidence_, source_trust_
        As in KCCADAMLClassifier. The combined model's key in `evidence_` is "adapted".
    """

    def __init__(
        self,
        *,
        method: str = "auto",
        class_weight: Any = None,
        threshold: float | None = None,
        recall: float | None = None,
        share: float | None = None,
        cost: Any = None,
        positive: Any = None,
        old_model: Any = None,
        old_scores: Any = None,
        teachers: Any = None,
        site: Any = None,
        text: Any = None,
        category: Any = None,
        number: Any = None,
        date: Any = None,
        image: Any = None,
        ignore: Any = None,
        encoder: Any = None,
        image_encoder: Any = None,
        fine_tune: bool = False,
        a: Any = None,
        lam: Any = None,
        kernel: str = "rbf",
        scale: str = "auto",
        n_landmarks: int | str | None = "auto",
        cv: Any = FOLDS,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def _class_weights(self, stacked: Stacked) -> Array | None:
        assert stacked.classes is not None
        known = ~np.isnan(stacked.y)
        y, wanted = stacked.classes[stacked.y[known].astype(int)], vars(self)["class_weight"]
        if wanted == "balanced":  # a class with no label yet counts as the rarest that has some
            fewest = min(np.unique(y, return_counts=True)[1], default=1)
            y = np.r_[y, np.setdiff1d(stacked.classes, y).repeat(fewest)]
        return np.asarray(compute_class_weight(wanted, classes=stacked.classes, y=y), np.float64)


class AdaptiveRegressor(RegressorMixin, _Adaptive):
    """As AdaptiveClassifier, for a number.

    It has no `class_weight`, `threshold`, `recall`, `share`, `cost` or `positive`. `level` is the
    coverage of its intervals.
    """

    score = DomainEstimator.score

    def __init__(
        self,
        *,
        method: str = "auto",
        level: float = LEVEL,
        old_model: Any = None,
        old_scores: Any = None,
        teachers: Any = None,
        site: Any = None,
        text: Any = None,
        category: Any = None,
        number: Any = None,
        date: Any = None,
        image: Any = None,
        ignore: Any = None,
        encoder: Any = None,
        image_encoder: Any = None,
        fine_tune: bool = False,
        a: Any = None,
        lam: Any = None,
        kernel: str = "rbf",
        scale: str = "auto",
        n_landmarks: int | str | None = "auto",
        cv: Any = FOLDS,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self._keep_parameters(locals())

    def predict_interval(
        self, X: Any, sample_domain: Any = None, level: float | None = None
    ) -> Array:
        """The low and the high end of each row's interval, (rows, 2). `level` needs no refit."""
        outputs = self._outputs(X, sample_domain)
        assert isinstance(self.model_.output_rule, PredictionInterval)
        return self.model_.output_rule.at(level).bounds(outputs).T


@dataclass(frozen=True)
class _UserTeacher:
    """Wraps a user's scikit-learn estimator, so that it predicts (outputs, rows)."""

    estimator: Any
    n_classes: int = 0  # 0 for a number
    n_features: int = 0  # models' scores follow these, and the source has none

    @property
    def name(self) -> str:
        return type(self.estimator).__name__

    def fit(self, X: Matrix, layout: Layout) -> "_UserTeacher":
        n_classes = layout.response.n_outputs if layout.response.is_classification else 0
        needed = "predict_proba" if n_classes else "predict"
        if not (hasattr(self.estimator, "fit") and hasattr(self.estimator, needed)):
            raise InputError(f"The teacher {self.estimator!r} needs the methods fit and {needed}.")
        weighted = has_fit_parameter(self.estimator, "sample_weight")
        weights = {"sample_weight": layout.source_row_weights} if weighted else {}
        teacher = _UserTeacher(clone(self.estimator), n_classes, X.shape[1])
        # With routing on, one that holds a scorer would refuse weights that nobody requested.
        with config_context(enable_metadata_routing=False):
            teacher.estimator.fit(teacher._readable(X), layout.source_y, **weights)
        return teacher

    def predict(self, X: Matrix) -> Array:
        predictions = np.zeros((self.n_classes or 1, X.shape[0]))
        if X.shape[0] and self.n_classes:
            predictions[self.estimator.classes_] = self.estimator.predict_proba(self._readable(X)).T
        elif X.shape[0]:
            predictions[0] = self.estimator.predict(self._readable(X))
        return predictions

    def _readable(self, X: Matrix) -> Matrix:
        dense = sparse.issparse(X) and not get_tags(self.estimator).input_tags.sparse
        X = X[:, : self.n_features]
        return X.toarray() if dense else X
