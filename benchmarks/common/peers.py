"""scikit-learn's and skada's methods, each tuned on the labelled target rows as ours is."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import Any

import numpy as np
import skada
from scipy import sparse
from sklearn.decomposition import TruncatedSVD
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.neighbors import kneighbors_graph
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier
from sklearn.svm import SVC

from kccadaml.core.arrays import Array, Matrix

# Given the labelled target rows to train on and some rows to classify, their classes.
Setting = Callable[[Array, Array], Array]
Peer = Callable[[Matrix, Array, Array], Sequence[Setting]]
FOLDS = 3


def tuned(peer: Peer, X: Matrix, y: Array, in_source: Array) -> Array:
    """Classes for the unlabelled rows, under the setting with the fewest held-out mistakes.

    With no labelled target row, that is the first.
    """
    labelled = np.flatnonzero(~in_source & (y >= 0))
    labelled = labelled[np.argsort(y[labelled], kind="stable")]
    folds = [labelled[start::FOLDS] for start in range(min(FOLDS, len(labelled)))]

    def mistakes(setting: Setting) -> int:
        return sum(np.sum(setting(np.setdiff1d(labelled, held), held) != y[held]) for held in folds)

    with warnings.catch_warnings(action="ignore"):
        return min(peer(X, y, in_source), key=mistakes)(labelled, np.flatnonzero(y < 0))


def svc(
    X: Matrix,
    y: Array,
    in_source: Array,
    pooled: bool = True,
    widths: Sequence[float] = (1, 3, 0.3),
) -> list[Setting]:
    distances = euclidean_distances(X, squared=True)
    distances /= np.median(distances[::5, ::5])

    def setting(kernel: Array, C: float, boost: float, seen: Array, asked: Array) -> Array:
        rows, weights = _training(in_source & pooled, seen, boost)
        model = SVC(C=C, kernel="precomputed").fit(kernel[np.ix_(rows, rows)], y[rows], weights)
        return np.asarray(model.predict(kernel[np.ix_(asked, rows)]))

    kernels = [np.exp(-distances / width) for width in widths]
    # A low C with a high boost is how a pooled model comes to distrust its source.
    costs = ((10, 10), (1, 10), (0.1, 100)) if pooled else ((10, 1), (1, 1), (100, 1))
    return [partial(setting, kernel, *cost) for kernel, cost in product(kernels, costs)]


def logistic(X: Matrix, y: Array, in_source: Array, pooled: bool = True) -> list[Setting]:
    def setting(C: float, boost: float, seen: Array, asked: Array) -> Array:
        rows, weights = _training(in_source & pooled, seen, boost)
        return np.asarray(LogisticRegression(C=C).fit(X[rows], y[rows], weights).predict(X[asked]))

    return [partial(setting, C, boost) for C in (1, 0.05, 20) for boost in (10, 100)[: 1 + pooled]]


def self_training(X: Matrix, y: Array, in_source: Array) -> list[Setting]:
    Z = _reduced(X)

    def setting(C: float, pooled: bool, seen: Array, asked: Array) -> Array:
        rows, step = ~in_source | pooled, np.count_nonzero(~in_source) // 6
        model = SelfTrainingClassifier(
            LogisticRegression(C=C), criterion="k_best", k_best=step, max_iter=5
        )
        return np.asarray(model.fit(Z[rows], _masked(y, in_source, seen)[rows]).predict(Z[asked]))

    return [partial(setting, C, pooled) for C in (10, 100) for pooled in (True, False)]


def label_spreading(X: Matrix, y: Array, in_source: Array) -> list[Setting]:
    Z = _reduced(X)

    def setting(rows: Array, graph: Matrix, alpha: float, seen: Array, asked: Array) -> Array:
        model = LabelSpreading(kernel=lambda *_: graph.copy(), alpha=alpha, max_iter=100)
        model.fit(Z[rows], _masked(y, in_source, seen)[rows])
        return np.asarray(model.transduction_[np.searchsorted(rows, asked)])

    settings: list[Setting] = []
    for rows, count in product((np.flatnonzero(~in_source), np.arange(len(y))), (10, 30)):
        links = kneighbors_graph(Z[rows], count)
        settings += [partial(setting, rows, links + links.T, alpha) for alpha in (0.9, 0.5)]
    return settings


def adapted(adapters: Sequence[Any], X: Matrix, y: Array, in_source: Array) -> list[Setting]:
    """skada's own pipelines erase target labels, so its adapters feed the pooled SVC directly."""
    Z, domain = _reduced(X), np.where(in_source, 1, -1)
    # Entropic transport leaves NaN for a row so far out that no mass reaches it.
    moved = [np.nan_to_num(make(Z).fit_transform(Z, sample_domain=domain)) for make in adapters]
    return [setting for rows in moved for setting in svc(rows, y, in_source, widths=(1,))]


def _training(source: Array, seen: Array, boost: float) -> tuple[Array, Array]:
    rows = np.concatenate([np.flatnonzero(source), seen])
    return rows, np.where(source[rows], 1, boost)


def _masked(y: Array, in_source: Array, seen: Array) -> Array:
    return np.where(in_source | np.isin(np.arange(len(y)), seen), y, -1)


def _reduced(X: Matrix) -> Array:
    """At most 100 dense columns, with a typical row at unit length. Text rows are all set to it."""
    Z = TruncatedSVD(100, random_state=0).fit_transform(X) if X.shape[1] > 100 else X
    if sparse.issparse(X):
        Z /= np.linalg.norm(Z, axis=1, keepdims=True) + 1e-9
    Z = Z - Z.mean(axis=0, dtype=np.float64)
    return np.asarray(Z / np.median(np.linalg.norm(Z, axis=1)))


def _coral(shrinkage: str | float) -> Callable[[Array], Any]:
    return lambda Z: skada.CORALAdapter(reg=shrinkage)


def _subspace(share: float) -> Callable[[Array], Any]:
    return lambda Z: skada.SubspaceAlignmentAdapter(int(share * Z.shape[1]), random_state=0)


def _transport(entropy: float) -> Callable[[Array], Any]:
    return lambda Z: skada.EntropicOTMappingAdapter(entropy, norm="median", max_iter=100)


PEERS: dict[str, Peer] = {
    "pooled SVC": svc,
    "target SVC": partial(svc, pooled=False),
    "pooled logistic": logistic,
    "target logistic": partial(logistic, pooled=False),
    "self-training": self_training,
    "label spreading": label_spreading,
    "CORAL": partial(adapted, [_coral("auto"), _coral(0.5)]),
    "subspace alignment": partial(adapted, [_subspace(0.8), _subspace(0.4)]),
    "optimal transport": partial(adapted, [_transport(0.03), _transport(0.1)]),
}
