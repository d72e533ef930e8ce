"""A splitter and a scorer for scikit-learn's searches, which skip the unlabelled rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from inspect import signature
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import get_scorer
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import _safe_indexing  # documented as public, in spite of its name
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from kccadaml.api.estimators.inputs import as_column, labelled_rows
from kccadaml.core.arrays import Array
from kccadaml.core.errors import InputError
from kccadaml.core.groups import group_codes
from kccadaml.task.row_context import read_groups


class TargetKFold(BaseCrossValidator):
    """Tests on the labelled target rows alone, stratified; all other rows always train.

    `sample_domain` is given here, or reaches `split` by metadata routing. Given `groups`, an
    entity's labelled target rows share a fold.
    """

    __metadata_request__split: ClassVar = {"sample_domain": True, "groups": True}

    def __init__(self, n_splits: int = 5, *, sample_domain: Any = None, random_state: int = 0):
        self.n_splits = n_splits
        self.sample_domain = sample_domain
        self.random_state = random_state

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None, **rest: Any) -> int:
        return self.n_splits

    def split(
        self, X: Any, y: Any = None, groups: Any = None, sample_domain: Any = None
    ) -> Iterator[tuple[Array, Array]]:
        domain = self.sample_domain if sample_domain is None else sample_domain
        if domain is None:
            raise InputError(
                "TargetKFold needs sample_domain. Pass it (-1 if all rows are the target's), "
                "or turn on routing."
            )
        rows, labels = labelled_rows(y, domain)
        entity, units = np.arange(len(rows)), "rows"
        if groups is not None:
            table = as_column(groups, "groups", len(y)).take(rows)
            all_labelled = np.ones(len(rows), bool)
            entity = group_codes(read_groups([table], "groups", all_labelled), len(rows))
            units = "entities"
        first = np.unique(entity, return_index=True)[1]
        if not 2 <= self.n_splits <= len(first):
            raise InputError(
                f"n_splits must be from 2 to the {len(first)} labelled target {units}."
            )
        shuffled = np.random.default_rng(self.random_state).permutation(len(first))
        by_class = shuffled[np.argsort(labels[first][shuffled], kind="stable")]
        for fold in range(self.n_splits):
            test = rows[np.isin(entity, by_class[fold :: self.n_splits])]
            yield np.setdiff1d(np.arange(len(y)), test), test


def target_scorer(scoring: Any) -> "_TargetScorer":
    """Any of scikit-learn's scorers, or its name, on the labelled rows alone.

    Given `sample_domain`, as metadata routing does, it scores the target's.
    """
    return _TargetScorer(get_scorer(scoring))


@dataclass(frozen=True)
class _TargetScorer:
    scorer: Any

    def __call__(
        self, estimator: Any, X: Any, y: Any, sample_domain: Any = None, sample_weight: Any = None
    ) -> float:
        rows, labels = labelled_rows(y, sample_domain, estimator)
        weights = (
            {} if sample_weight is None else {"sample_weight": np.asarray(sample_weight)[rows]}
        )
        return float(self.scorer(estimator, _safe_indexing(X, rows), labels, **weights))

    def _accept_sample_weight(self) -> bool:
        """Without routing, scikit-learn's searches ask this of every scorer in a dict."""
        if accepts := getattr(self.scorer, "_accept_sample_weight", None):
            return bool(accepts())
        return "sample_weight" in signature(self.scorer).parameters

    def get_metadata_routing(self) -> MetadataRequest:
        request = MetadataRequest(owner="target_scorer")
        request.score.add_request(param="sample_domain", alias=True)
        if get_routing_for_object(self.scorer).consumes("score", ["sample_weight"]):
            request.score.add_request(param="sample_weight", alias=True)
        return request
