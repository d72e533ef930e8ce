"""The teachers and their preprocessing, as in `learners/`. Scores are (rows, scores)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from kccadaml.core.arrays import Array
from kccadaml.core.responses import Classes, Number, Response
from kccadaml.core.sites import SiteFeature
from kccadaml.export.graph import FLOAT, INT64, Tensor, side_by_side
from kccadaml.learners import features as settings
from kccadaml.learners.features import FeatureSet, Preprocessor
from kccadaml.learners.links import MAX_LOG, LogitLink, LogLink
from kccadaml.learners.network import Network
from kccadaml.learners.trees import Trees


def to_predictions(response: Response, scores: Tensor) -> Any:
    if isinstance(response, Classes):
        logits = scores * [-0.5, 0.5] if response.n_scores == 1 else scores
        # NumPy's has a floor, which matters where a logarithm follows.
        return logits.apply("Softmax", axis=1).apply("Max", np.exp(-40))
    assert isinstance(response, Number)
    if isinstance(response, LogLink):
        values = response.centre + response.scale * scores.clip(-MAX_LOG, MAX_LOG).apply("Exp")
        return values.apply("Min", response.highest)
    if isinstance(response, LogitLink):
        scores = scores.apply("Sigmoid")
    return response.centre + response.scale * scores


def to_scores(response: Response, predictions: Tensor, smoothing: float) -> Any:
    if isinstance(response, Number):
        return (predictions - response.centre) / response.scale
    logs = (predictions + smoothing * 2 / response.n_outputs).apply("Log")
    return (
        logs.times([[-1, 1]]) if response.n_scores == 1 else logs - logs.sum() / response.n_outputs
    )


@dataclass(frozen=True)
class Features:
    preprocessor: Preprocessor
    X: Tensor

    @cached_property
    def table(self) -> Tensor:
        limits = self.preprocessor.limits
        low, high = (-settings.CLIP, settings.CLIP) if limits is None else limits
        return side_by_side([self._standardised.clip(low, high), self._flags])

    @property
    def blended_table(self) -> Any:
        return (self._clipped_table + self._quantile_table) / 2

    @property
    def vectors(self) -> Tensor:
        return self.X.columns(self.preprocessor.vectors)

    @property
    def terms(self) -> Any:
        return self.X.columns(self.preprocessor.terms) * self.preprocessor.term_scale

    def for_linear_model(self, feature_set: FeatureSet) -> Tensor:
        rare_flags = self._are_set(self.preprocessor.rare_flags)
        if feature_set == "linear":
            return side_by_side([self.table, rare_flags])
        if feature_set == "text":
            table = settings.TABLE_WEIGHT_IN_TEXT * side_by_side([self._quantile_table, rare_flags])
            return side_by_side([table, self.vectors, self.terms])
        splines = []
        if len(self.preprocessor.numbers) <= settings.MAX_SPLINE_NUMBERS:
            hinges = [(self._normal_scores - k).apply("Max", 0) for k in settings.SPLINE_KNOTS]
            splines = [settings.SPLINE_WEIGHT * side_by_side([self._normal_scores, *hinges])]
        return side_by_side([self._clipped_table, *splines, rare_flags])

    @property
    def _clipped_table(self) -> Tensor:
        return self.table.clip(-settings.CLIP, settings.CLIP)

    @property
    def _quantile_table(self) -> Tensor:
        return side_by_side([self._normal_scores, self._flags])

    @property
    def _standardised(self) -> Any:
        fitted = self.preprocessor
        return (self.X.columns(fitted.numbers) - fitted.mean) / fitted.deviation

    @property
    def _flags(self) -> Any:
        return self._are_set(self.preprocessor.flags)

    def _are_set(self, flags: Any) -> Any:
        return (self.X.columns(flags).apply("Abs") > 0).cast()

    @cached_property
    def _normal_scores(self) -> Any:
        """The interpolation, as a sum of one ramp for each piece."""
        knots, heights = self.preprocessor.quantiles, self.preprocessor.normal_scores
        if not len(knots):
            return self._standardised
        widths = np.diff(knots)
        ramps = (self._standardised.unsqueeze(2) - knots[:, :-1]).clip(0, widths)
        slopes = np.diff(heights) / np.where(widths > 0, widths, np.inf)
        return (ramps * slopes).sum(axis=2, keepdims=False) + heights[:, 0]


def tree_sums(trees: Trees, X: Tensor) -> Tensor:
    """Like NumPy, it computes X in doubles and then rounds it, so that no split flips."""
    nodes, n_outputs = np.arange(len(trees.left)), trees.values.shape[1]
    tree = np.searchsorted(trees.roots, nodes, "right") - 1
    is_leaf, own, left = (
        trees.left == nodes,
        nodes - trees.roots[tree],
        trees.left - trees.roots[tree],
    )
    cuts = trees.threshold.astype(np.float32)
    cuts = np.where(cuts > trees.threshold, np.nextafter(cuts, -np.inf, dtype=np.float32), cuts)
    leaves = np.repeat(nodes[is_leaf], n_outputs)
    lists = {
        "nodes_treeids": tree,
        "nodes_nodeids": own,
        "nodes_featureids": trees.feature,
        "nodes_values": cuts,
        "nodes_modes": np.where(is_leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_truenodeids": np.where(is_leaf, 0, left),
        "nodes_falsenodeids": np.where(is_leaf, 0, left + 1),
        "target_treeids": tree[leaves],
        "target_nodeids": own[leaves],
        "target_ids": np.arange(len(leaves)) % n_outputs,
        "target_weights": trees.values[is_leaf].ravel(),
    }
    attributes = {name: values.tolist() for name, values in lists.items()}
    return X.cast(FLOAT).apply("TreeEnsembleRegressor", n_targets=n_outputs, **attributes).cast()


def network_scores(network: Network, X: Tensor) -> Any:
    layer = (X - network.centre).unsqueeze(0)
    for number, (weights, bias) in enumerate(zip(network.weights, network.biases, strict=True)):
        layer = (layer.apply("Max", 0) if number else layer) @ weights + bias
    return layer.sum(axis=0, keepdims=False) / len(network.biases[0])


def for_each_site(site: SiteFeature, values: Array, X: Tensor) -> Tensor:
    """Each row's entry of `values`, which has one for each site code."""
    codes = (X.columns(site.index) / site.unit).apply("Round").cast(INT64)
    return X.graph.node("Gather", values.astype(np.float64), codes)
