"""Turn the arguments `old_model` and `old_scores` into the old model of a fit."""

import os
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import Pipeline

from kccadaml.api.estimators.inputs import is_frame, read_y
from kccadaml.columns.old_model import OldModel
from kccadaml.columns.options import TableOptions
from kccadaml.columns.score_columns import PREFIX, ScoreColumns, fit_score_columns, implied_classes
from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError
from kccadaml.core.settings import parse_options
from kccadaml.io.frames import from_frame, records_as_columns
from kccadaml.io.table import Table, loose_name, normalise_text, shorten
from kccadaml.model.model import Model
from kccadaml.model.updating import EarlierModel
from kccadaml.storage.model_file import load_model
from kccadaml.values.categories import class_key, find_class

PREDICTION = "old_prediction"  # the column of a model that gives no probabilities
LABEL = "kccadaml_label"
TRIAL_TEXTS = ["one short text", "another one", "and a third"]
# Where scikit-learn, CatBoost and a LightGBM Booster keep the names of their columns.
_NAME_ATTRIBUTES = ("feature_names_in_", "feature_names_", "feature_name")


@dataclass(frozen=True)
class OldEstimator:
    """A user's fitted estimator. Its outputs become columns of scores, as a file would have."""

    estimator: Any
    columns: ScoreColumns
    text_column: str | None  # the one that it takes, if it starts with a vectoriser
    inputs: list[str] = field(default_factory=list)  # otherwise a frame's columns, in its order
    frame_type: Any = None  # X's class at the fit; later rows are converted to it
    dtypes: dict[str, str] = field(default_factory=dict)  # LightGBM needs pandas' to stay the same

    @classmethod
    def wrap(cls, estimator: Any, X: Any, stated_text: Any) -> Self:
        if not hasattr(estimator, "predict"):
            raise InputError(
                f"old_model cannot be {shorten(repr(estimator))}. Give a fitted estimator or a "
                "model file; or put its scores in columns of X, and name those in old_scores=."
            )
        takes_texts = (
            is_frame(X) and not hasattr(estimator, "feature_names_in_") and _takes_texts(estimator)
        )
        columns = _score_columns(estimator, X)
        if takes_texts or not hasattr(X, "columns"):
            return cls(estimator, columns, _text_column(X, stated_text) if takes_texts else None)
        inputs = _select(X, _input_names(estimator, _column_names(X)))
        dtypes = {name: str(getattr(cells, "dtype", "")) for name, cells in inputs.items()}
        kept = {name: dtype for name, dtype in dtypes.items() if dtype in ("category", "float64")}
        return cls(estimator, columns, None, list(inputs), type(X), kept)

    def _estimator_input(self, X: Any) -> Any:
        """Many estimators go by position alone, so each gets its own names in its own order."""
        if not is_frame(X) or not (self.text_column or self.inputs):
            return X
        if self.text_column:
            return np.asarray(_select(X, [self.text_column])[self.text_column]).tolist()
        if type(X) is not self.frame_type or _column_names(X) != self.inputs:
            X = getattr(self.frame_type, "from_pydict", self.frame_type)(_select(X, self.inputs))
        dtypes = {name: dtype for name, dtype in self.dtypes.items() if name in X}
        return X.astype(dtypes) if dtypes else X

    def score_table(self, X: Any, n_rows: int) -> Table:
        method = "predict_proba" if self.columns.form == "probabilities" else "predict"
        try:
            outputs = np.asarray(getattr(self.estimator, method)(self._estimator_input(X)))
        except NotFittedError:
            raise InputError("old_model is not fitted. Fit it, or load the fitted one.") from None
        except InputError:
            raise
        except Exception as error:  # each library has errors of its own
            raise InputError(
                f"old_model cannot predict X: {str(error).strip().rstrip('.')}. Pass X in the "
                "form that it was fitted on; or put its scores in columns of X, and name those in "
                "old_scores=."
            ) from error
        if outputs.size != n_rows * len(self.columns.names):
            raise InputError(
                f"old_model gave outputs of shape {outputs.shape} for {n_rows:,} rows. If it takes "
                "a single column, put its scores in columns of X, and name those in old_scores=."
            )
        return from_frame(dict(zip(self.columns.names, outputs.reshape(n_rows, -1).T, strict=True)))


def _score_columns(estimator: Any, X: Any) -> ScoreColumns:
    if _classes_of(estimator) is None:
        return ScoreColumns(None, [PREDICTION], "number")
    classes = list(map(str, np.asarray(estimator.classes_).tolist()))
    if not hasattr(estimator, "predict_proba"):
        return ScoreColumns(classes, [PREDICTION], "classes")
    taken = {normalise_text(name) for name in _column_names(X)}
    clashes = any(normalise_text(PREFIX + name) in taken for name in classes)
    names = [f"{'old_' if clashes else ''}{PREFIX}{name}" for name in classes]
    return ScoreColumns(classes, names, "probabilities", sums_to_one=True)


def _classes_of(estimator: Any) -> Array | None:
    """CatBoost's regressor has an empty list of them."""
    classes = getattr(estimator, "classes_", None)
    return None if classes is None or not len(classes) else np.asarray(classes)


def _input_names(estimator: Any, given: list[str]) -> list[str]:
    """The columns that it was fitted on, if it knows them, and else the `given` ones."""
    while isinstance(estimator, Pipeline) and estimator[0] in (None, "passthrough"):
        estimator = estimator[1:]
    found = (getattr(estimator, key, None) for key in _NAME_ATTRIBUTES)
    known = next((each for each in found if each is not None), ())
    names = list(map(str, known() if callable(known) else known))
    # Fitted on an array, CatBoost and LightGBM name the columns by their positions.
    are_positions = all(name in (f"{n}", f"Column_{n}") for n, name in enumerate(names))
    return given if are_positions and set(names).isdisjoint(given) else names


def _select(X: Any, names: list[str]) -> dict[str, Any]:
    """These columns of X, which may spell them otherwise: LightGBM writes _ for a space."""
    X = records_as_columns(X)
    keys, spellings = {str(key): key for key in _column_keys(X)}, defaultdict(list)
    for spelling in keys:
        spellings[loose_name(spelling)].append(spelling)
    selected = {}
    for name in names:
        if len(found := [name] if name in keys else spellings[loose_name(name)]) != 1:
            remedy = f"Rename {' or '.join(map(repr, found))} to that" if found else "Add it to X"
            raise InputError(f"old_model needs the column {name!r}. {remedy}.")
        selected[name] = X[keys[found[0]]]
    return selected


def _takes_texts(estimator: Any) -> bool:
    """Whether it takes a list of texts, and no table. Only a trial shows that for any wrapper."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return len(estimator.predict(TRIAL_TEXTS)) == len(TRIAL_TEXTS)
    except Exception:  # noqa: BLE001  each library has errors of its own
        return False


def _text_column(X: Any, stated: Any) -> str:
    candidates = [stated] if isinstance(stated, str) else list(stated or _column_names(X))
    if len(candidates) != 1:
        raise InputError("old_model takes one column of texts. Name that column alone in text=.")
    return str(candidates[0])


def _column_names(X: Any) -> list[str]:
    return list(map(str, _column_keys(records_as_columns(X))))


def _column_keys(X: Any) -> list[Any]:
    if isinstance(X, dict):
        return list(X)
    return list(getattr(X, "column_names", getattr(X, "columns", ())))


@dataclass(frozen=True)
class OldModelArgument:
    model: OldModel
    classes: Array | None  # of y's type
    estimator: OldEstimator | None = None


def read_old_model(
    params: Mapping[str, Any], X: Any, y: Any, for_classes: bool, positive: str | None
) -> OldModelArgument | None:
    """`params` are the estimator's."""
    old_model, old_scores = params["old_model"], params.get("old_scores")
    if old_scores is not None:
        if old_model is not None:
            raise InputError("Give old_model= or old_scores=, not both.")
        return _from_score_columns(old_scores, X, y, for_classes, positive)
    if old_model is None:
        return None
    if isinstance(old_model, str | os.PathLike):
        old_model = load_model(old_model)
    if isinstance(old_model, Model):
        classes = _of_ys_type(old_model.classes, y) if old_model.classes else None
        found = OldModelArgument(EarlierModel.of(old_model), classes)
    else:
        classes = _classes_of(old_model)
        # One of our estimators is updated like a model file, and keeps any estimator that it calls.
        # An array has no columns to hold that estimator's scores, so then ours is only called.
        inner = getattr(old_model, "model_", None)
        wrapped = getattr(old_model, "_old_estimator", None)
        if isinstance(inner, Model) and not (wrapped and inner.schema.matrix):
            found = OldModelArgument(EarlierModel.of(inner), classes, wrapped)
        else:
            estimator = OldEstimator.wrap(old_model, X, params.get("text"))
            found = OldModelArgument(estimator.columns, classes, estimator)
    if for_classes and found.classes is None:
        raise InputError(
            "old_model has no classes. Give a fitted classifier, or use AdaptiveRegressor."
        )
    if not for_classes and found.classes is not None:
        raise InputError("old_model predicts classes. Use AdaptiveClassifier.")
    return found


def _from_score_columns(
    names: Any, X: Any, y: Any, for_classes: bool, positive: str | None
) -> OldModelArgument:
    if not is_frame(X):
        raise InputError("old_scores= needs named columns. Pass X as a DataFrame.")
    if not isinstance(names, str) and np.size(names) > len(_column_names(X)):
        raise InputError("old_scores= takes the names of columns. Add the scores to X first.")
    kind = "classes" if for_classes else "number"
    options = parse_options(TableOptions, {"label": LABEL, "label_kind": kind, "old_scores": names})
    if not options.old_scores:
        raise InputError("old_scores= names no column. Name some, or leave it out.")
    labels = [from_frame({LABEL: ["", *map(str, _distinct_labels(y) if for_classes else ())]})]
    columns = fit_score_columns(labels, [from_frame(X)], options, positive)
    classes = _of_ys_type(implied_classes(columns, labels, LABEL), y) if for_classes else None
    return OldModelArgument(columns, classes)


def _distinct_labels(y: Any) -> list[Any]:
    values, is_empty = read_y(y)
    return list({str(value): value for value in values[~is_empty].tolist()}.values())


def _of_ys_type(names: list[str], y: Any) -> Array:
    """Classes from a file are text. Where y has numbers or truth values, they become those."""
    labels = _distinct_labels(y)
    spellings, classes = list(map(str, labels)), []
    has_numbers = bool(labels) and not any(isinstance(label, str) for label in labels)
    for name in names:
        if (number := find_class(name, spellings)) is not None:
            classes.append(labels[number])
        elif has_numbers and class_key(name).removeprefix("-").isdecimal():
            classes.append(type(labels[0])(int(class_key(name))))
        else:
            classes.append(name)
    return np.array(classes, dtype=object)
