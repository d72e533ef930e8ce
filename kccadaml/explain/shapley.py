"""Split a row's prediction among its inputs, by sampling their Shapley values.

Start from a background row, and change it into the row at hand one input at a time. An input's
effect is how far the prediction moves at its step, on average over the background rows, each of
which takes the inputs in another order. So the effects add up to the row's prediction less the
background's mean prediction, which is the baseline.

Only the background rows themselves are explained in full, and only once. Any other row gets the
effects of its nearest ones, plus those on the paths from them. For an additive model of a
narrow table, that is exact.

The background rows are typical of the target, but have no terms. So a term's effect is that of
having it.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from kccadaml.core.arrays import BLOCK_ELEMENTS, Array, Matrix, as_dense, row_blocks, stack_rows
from kccadaml.core.problem import Role
from kccadaml.core.responses import Response
from kccadaml.core.settings import MAX_REASONS
from kccadaml.explain.feature_map import FeatureMap
from kccadaml.explain.paths import Paths

Predict = Callable[[Matrix], Array]  # features to (outputs, rows)

PATHS = 3  # to each row, from as many background rows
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
class Explainer:
    """Explains several models on the same inputs and paths, so that their effects compare."""

    models: Sequence[Predict]
    response: Response
    feature_map: FeatureMap
    background: Matrix
    paths: int = PATHS
    max_screened: int = MAX_SCREENED  # of a row's inputs, unless it is a background row

    @property
    def baseline(self) -> Array:
        """(models, outputs)."""
        return np.asarray(self._background_outputs[0].mean(axis=-1))

    def attribute(self, X: Matrix) -> list[Attribution]:
        """For a block of up to a few hundred rows. No row's result depends on the others."""
        if self.paths >= self.background.shape[0]:
            return self._from_all(X)
        return self._along_paths(X, self._nearest(X), is_from_nearest=True)

    def _from_all(self, X: Matrix) -> list[Attribution]:
        return self._along_paths(X, np.tile(np.arange(self.background.shape[0]), (X.shape[0], 1)))

    def _along_paths(
        self, X: Matrix, starts: Array, is_from_nearest: bool = False
    ) -> list[Attribution]:
        groups = list(self._groups(X, starts, is_from_nearest))
        wide = [number for number, rows in enumerate(groups) if len(rows.inputs) > MAX_INPUTS]
        screened = self._predict_each([groups[n] for n in wide], Paths.without_each_input)
        for number, outputs in zip(wide, screened, strict=True):
            groups[number] = _with_main_inputs(groups[number], outputs)
        return [
            found
            for rows, between in zip(
                groups, self._predict_each(groups, Paths.waypoints), strict=True
            )
            for found in self._attributions(rows, between, is_from_nearest)
        ]

    def _outputs(self, X: Matrix) -> Array:
        """(2, models, outputs, rows): the predictions, and their scores."""
        predictions = np.array([predict(X) for predict in self.models], np.float64)
        scores = self.response.expand_scores(self.response.to_scores(predictions, SMOOTHING))
        return np.stack([predictions, scores])

    @cached_property
    def _background_outputs(self) -> Array:
        return self._outputs(self.background)

    @cached_property
    def _background_inputs(self) -> Array:
        """Those that a background row may have an effect of, in order: all but the terms."""
        return np.unique(self.feature_map.input_of[self.feature_map.roles != Role.TERM])

    @cached_property
    def _background_effects(self) -> Array:
        """(background rows, inputs, 2, models, outputs). A last input, of zeros, is any other."""
        *shape, n_rows = self._background_outputs.shape
        effects = np.zeros((n_rows, len(self._background_inputs) + 1, *shape))
        for row, found in zip(effects, self._from_all(self.background), strict=True):
            both = np.stack([found.effects, found.score_effects])
            row[self._background_places(found.inputs)] = np.moveaxis(both, -1, 0)
        effects[:, -1] = 0
        return effects

    def _main_inputs(self, count: int) -> Array:
        """At most so many, that have the largest effects in the background."""
        sizes = np.abs(self._background_effects[:, :-1, 1]).sum(axis=(0, 2, 3))
        largest = np.argsort(-sizes, kind="stable")[: min(count, np.count_nonzero(sizes))]
        return self._background_inputs[largest]

    def _background_places(self, inputs: Array) -> Array:
        is_term = self.feature_map.roles[inputs] == Role.TERM
        return np.where(is_term, -1, np.searchsorted(self._background_inputs, inputs))

    @cached_property
    def _relevance(self) -> Array:
        """Of each background feature: about how far the scores move with one unit of it."""
        features, background = self._background_features
        sizes = np.abs(self._background_effects[:, :, 1]).mean(axis=(0, 2, 3))
        sizes = sizes[self._background_places(self.feature_map.input_of[features])]
        return np.asarray(sizes / np.where(np.ptp(background, 0), background.std(axis=0), np.inf))

    def _nearest(self, X: Matrix) -> Array:
        """Each row's starts."""
        features, background = self._background_features
        values = as_dense(X[:, features])
        distances = [(((values - row) * self._relevance) ** 2).sum(axis=1) for row in background]
        return np.argsort(np.transpose(distances), kind="stable")[:, : self.paths]

    @cached_property
    def _background_features(self) -> tuple[Array, Array]:
        """Those that are not all zero, and their values."""
        features = np.unique(sparse.csr_matrix(self.background).indices)
        return features, as_dense(self.background[:, features])

    def _groups(self, X: Matrix, starts: Array, is_from_nearest: bool) -> Iterator[Paths]:
        """A narrow table's rows go in blocks. Other rows go one by one, with their own inputs."""
        shared, shared_values = self._background_features
        input_of, outputs, X = self.feature_map.input_of, self._outputs(X), sparse.csr_matrix(X)
        all_inputs = np.unique(input_of)
        is_narrow, per_row = len(all_inputs) <= MAX_INPUTS, starts.shape[1] * len(all_inputs)
        at_once = min(PREDICTED_AT_ONCE, BLOCK_ELEMENTS // len(input_of)) if is_narrow else 1
        for rows in row_blocks(X.shape[0], per_row, at_once):
            block = X[rows]
            features = np.union1d(shared, block.indices)
            values, typical = as_dense(block[:, features]), shared_values
            if len(features) > len(shared):  # else all rows share one copy, which saves memory
                typical = np.zeros((len(shared_values), len(features)))
                typical[:, np.searchsorted(features, shared)] = shared_values
            inputs = all_inputs if is_narrow else np.unique(input_of[features])
            step_of = np.searchsorted(inputs, input_of[features])
            group = Paths(
                features, values, typical, inputs, step_of, outputs[..., rows], starts[rows]
            )
            # The background's own rows are screened in full, since they show what matters.
            if len(inputs) > (limit := self.max_screened if is_from_nearest else MAX_SCREENED):
                distances = np.bincount(step_of, np.abs(values[0] - typical.mean(axis=0)))
                if is_from_nearest:
                    distances[np.isin(inputs, self._main_inputs(limit // 2))] = np.inf
                group = group.keeping(np.argsort(-distances, kind="stable")[:limit])
            yield group

    def _predict_each(
        self, groups: Iterable[Paths], vary: Callable[[Paths], Array]
    ) -> Iterator[Array]:
        """The outputs for each group's variants. Models are far faster on many rows at once."""
        batch, n_cells, n_rows = [], 0, 0
        for rows in groups:
            variants = vary(rows)
            batch.append(self._with_all_features(variants, rows.features))
            n_rows += len(variants)
            n_cells += len(variants) * max(len(rows.features), self.response.n_outputs)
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
        X = stack_rows(batch)
        outputs = self._outputs(X) if X.shape[0] else self._background_outputs[..., :0]
        return np.split(outputs, np.cumsum([part.shape[0] for part in batch[:-1]], dtype=int), -1)

    def _attributions(
        self, rows: Paths, between: Array, is_from_nearest: bool
    ) -> Iterator[Attribution]:
        ranks, moves = rows.ranks, rows.moves(self._background_outputs[..., rows.starts], between)
        effects = moves[..., np.arange(len(ranks))[:, None], ranks].mean(axis=-2)
        effects = effects[..., : len(rows.inputs)]  # (2, models, outputs, rows, inputs)
        if is_from_nearest:
            own = self._background_effects[:, self._background_places(rows.inputs)]
            effects = effects + np.moveaxis(own[rows.starts].mean(axis=1), (0, 1), (-2, -1))
        for row, values in enumerate(rows.values):
            on_predictions, on_scores = effects[..., row, :]
            predictions = rows.outputs[0, ..., row]
            yield Attribution(
                rows.inputs, on_predictions, on_scores, predictions, rows.features, values
            )


def _with_main_inputs(row: Paths, without_each: Array) -> Paths:
    """Keep a single row's inputs without which a model's score for its prediction moves most."""
    (predictions, scores), models = row.outputs[..., 0], np.arange(row.outputs.shape[1])
    predicted = predictions.argmax(axis=1)
    moves = np.abs(without_each[1, models, predicted] - scores[models, predicted, None]).max(axis=0)
    return row.keeping(np.sort(np.argsort(-moves, kind="stable")[:MAX_INPUTS]))
