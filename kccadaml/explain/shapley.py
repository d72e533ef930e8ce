"""Split a row's prediction among its inputs, by sampling their Shapley values.

Start from a background row, and change it into the row at hand one input at a time. An input's
effect is how far the prediction moves at its step, on average over the background rows, each of
which takes the inputs in another order. So the effects add up to the row's prediction less the
background's mean prediction, which is the baseline.

The background rows are typical of the target, but have no terms. So a term's effect is that of
having it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import numpy as np
from scipy import sparse

from kccadaml.core.arrays import BLOCK_ELEMENTS, Array, Matrix, as_dense, evenly_spaced
from kccadaml.core.problem import Role
from kccadaml.core.responses import Response
from kccadaml.core.settings import MAX_REASONS
from kccadaml.explain.feature_map import FeatureMap

Predict = Callable[[Matrix], Array]  # features to (outputs, rows)

BACKGROUND_ROWS, BACKGROUND_CHOICES = 16, 256
SMOOTHING = 1e-6  # of probabilities, before their logarithm
# Limits on time. If a row has more inputs, only the most important get an effect of their own.
MAX_INPUTS, MAX_SCREENED = MAX_REASONS, 1000
PREDICTED_AT_ONCE = 16_384


@dataclass(frozen=True)
class Attribution:
    """One row's Shapley values, (models, outputs, inputs), for its main inputs only."""

    inputs: Array
    effects: Array  # on the predictions
    score_effects: Array  # on the scores, which are log-odds for classes
    predictions: Array  # (models, outputs)
    features: Array  # those that are not zero, here or in the background
    values: Array  # of those features


@dataclass(frozen=True)
class _Row:
    features: Array
    values: Array
    background: Array  # (background rows, features)
    inputs: Array  # those that get an effect
    step_of: Array  # each feature's index in `inputs`; all other features share the next index
    outputs: Array  # as `Explainer._outputs` gives them

    def keeping(self, kept: Array) -> "_Row":
        """With only these of the inputs, by their indices."""
        renumbered = np.full(len(self.inputs) + 1, len(kept))
        renumbered[kept] = np.arange(len(kept))
        return replace(self, inputs=self.inputs[kept], step_of=renumbered[self.step_of])

    @property
    def ranks(self) -> Array:
        return _ranks(len(self.background), int(self.step_of.max(initial=0)) + 1)

    def without_each_input(self) -> Array:
        is_replaced = self.step_of == np.arange(len(self.inputs))[:, None]
        return np.where(is_replaced, self.background.mean(axis=0), self.values)

    def paths(self) -> Array:
        """The rows between each background row and this one, without those two ends."""
        ranks = self.ranks
        is_changed = ranks[:, None, self.step_of] < np.arange(1, ranks.shape[1])[:, None]
        between = np.where(is_changed, self.values, self.background[:, None])
        return between.reshape(len(ranks) * (ranks.shape[1] - 1), len(self.values))


@cache
def _ranks(n_paths: int, n_steps: int) -> Array:
    """When each step comes on each path. Paths are antithetic pairs, to cut the variance."""
    half = np.random.default_rng(0).permuted(np.tile(np.arange(n_steps), (n_paths, 1)), axis=1)
    half[1::2] = n_steps - 1 - half[: n_paths - 1 : 2]
    return half


@dataclass(frozen=True)
class Explainer:
    """Explains several models on the same inputs and paths, so that their effects compare."""

    models: Sequence[Predict]
    response: Response
    feature_map: FeatureMap
    background: Matrix

    @property
    def baseline(self) -> Array:
        """(models, outputs)."""
        return np.asarray(self._background_outputs[0].mean(axis=-1))

    def attribute(self, X: Matrix) -> list[Attribution]:
        """For a block of up to a few hundred rows. No row's result depends on the others."""
        rows = list(self._rows(X))
        wide = [number for number, row in enumerate(rows) if len(row.inputs) > MAX_INPUTS]
        screened = self._predict_each([rows[number] for number in wide], _Row.without_each_input)
        for number, outputs in zip(wide, screened, strict=True):
            rows[number] = _with_main_inputs(rows[number], outputs)
        return list(map(self._attribution, rows, self._predict_each(rows, _Row.paths)))

    def _outputs(self, X: Matrix) -> Array:
        """(2, models, outputs, rows): the predictions, and their scores."""
        predictions = np.array([predict(X) for predict in self.models], np.float64)
        scores = self.response.expand_scores(self.response.to_scores(predictions, SMOOTHING))
        return np.stack([predictions, scores])

    @cached_property
    def _background_outputs(self) -> Array:
        return self._outputs(self.background)

    def _rows(self, X: Matrix) -> Iterator[_Row]:
        background, outputs = sparse.csr_matrix(self.background), self._outputs(X)
        shared = np.unique(background.indices)
        shared_values, X = as_dense(background[:, shared]), sparse.csr_matrix(X)
        for number in range(X.shape[0]):
            own = slice(*X.indptr[number : number + 2])
            features = np.union1d(shared, X.indices[own])
            values, typical = np.zeros(len(features)), shared_values
            values[np.searchsorted(features, X.indices[own])] = X.data[own]
            if len(features) > len(shared):  # else all rows share one copy, which saves memory
                typical = np.zeros((len(shared_values), len(features)))
                typical[:, np.searchsorted(features, shared)] = shared_values
            inputs, step_of = np.unique(self.feature_map.input_of[features], return_inverse=True)
            row = _Row(features, values, typical, inputs, step_of, outputs[..., number])
            if len(inputs) > MAX_SCREENED:  # then only those furthest from the background
                distances = np.bincount(step_of, np.abs(values - typical.mean(axis=0)))
                row = row.keeping(np.argsort(-distances, kind="stable")[:MAX_SCREENED])
            yield row

    def _predict_each(self, rows: Iterable[_Row], vary: Callable[[_Row], Array]) -> Iterator[Array]:
        """The outputs for each row's variants. Models are far faster on many rows at once."""
        batch, n_cells, n_rows = [], 0, 0
        for row in rows:
            variants = vary(row)
            batch.append(self._with_all_features(variants, row.features))
            n_rows += len(variants)
            n_cells += len(variants) * max(len(row.features), self.response.n_outputs)
            if n_cells > BLOCK_ELEMENTS or n_rows > PREDICTED_AT_ONCE:
                yield from self._predict_batch(batch)
                batch, n_cells, n_rows = [], 0, 0
        if batch:
            yield from self._predict_batch(batch)

    def _with_all_features(self, variants: Array, features: Array) -> Matrix:
        shape = len(variants), self.background.shape[1]
        if sparse.issparse(self.background):
            narrow = sparse.csr_matrix(variants)
            return sparse.csr_matrix((narrow.data, features[narrow.indices], narrow.indptr), shape)
        full = np.zeros(shape)
        full[:, features] = variants
        return full

    def _predict_batch(self, batch: Sequence[Matrix]) -> list[Array]:
        X = sparse.vstack(batch, "csr") if sparse.issparse(batch[0]) else np.vstack(batch)
        outputs = self._outputs(X) if X.shape[0] else self._background_outputs[..., :0]
        return np.split(outputs, np.cumsum([part.shape[0] for part in batch[:-1]], dtype=int), -1)

    def _attribution(self, row: _Row, between: Array) -> Attribution:
        ranks, starts = row.ranks, self._background_outputs[..., None]
        ends = np.broadcast_to(row.outputs[..., None, None], starts.shape)
        between = between.reshape(*starts.shape[:-1], ranks.shape[1] - 1)
        moves = np.diff(np.concatenate([starts, between, ends], axis=-1))
        effects = moves[..., np.arange(len(ranks))[:, None], ranks].mean(axis=-2)
        on_predictions, on_scores = effects[..., : len(row.inputs)]
        return Attribution(
            row.inputs, on_predictions, on_scores, row.outputs[0], row.features, row.values
        )


def _with_main_inputs(row: _Row, without_each: Array) -> _Row:
    """Keep the inputs without which a model's score for its own prediction moves most."""
    (predictions, scores), models = row.outputs, np.arange(row.outputs.shape[1])
    predicted = predictions.argmax(axis=1)
    moves = np.abs(without_each[1, models, predicted] - scores[models, predicted, None]).max(axis=0)
    return row.keeping(np.sort(np.argsort(-moves, kind="stable")[:MAX_INPUTS]))


def choose_background(
    X: Matrix, roles: Array, predict: Predict, count: int = BACKGROUND_ROWS
) -> Matrix:
    """A few representative rows, with their tf-idf terms set to zero.

    There is one from each stratum of the predictions, chosen so that the features' means and the
    mean prediction come out right.
    """
    X = X[evenly_spaced(X.shape[0], BACKGROUND_CHOICES)]
    is_kept = roles != Role.TERM
    if X.shape[0] > count:
        predictions = predict(X)
        order = np.lexsort((predictions.max(axis=0), predictions.argmax(axis=0)))
        strata = np.array_split(order, count)
        points = np.hstack([_standardised(as_dense(X[:, is_kept])), _standardised(predictions.T)])
        chosen = np.array([rows[len(rows) // 2] for rows in strata])
        for number, rows in [*enumerate(strata)] * 2:
            others = points[np.delete(chosen, number)].sum(axis=0)
            chosen[number] = rows[np.linalg.norm(points[rows] + others, axis=1).argmin()]
        X = X[chosen]
    if not sparse.issparse(X):
        return X * is_kept
    without_terms = sparse.csr_matrix(X.multiply(is_kept))
    without_terms.eliminate_zeros()
    return without_terms


def _standardised(values: Array) -> Array:
    """Centre the columns, and scale them to equal variances that sum to one."""
    deviations = values.std(axis=0)
    scaled = (values - values.mean(axis=0)) / np.where(deviations > 1e-12, deviations, np.inf)
    return np.asarray(scaled / np.sqrt(max(1, values.shape[1])))
