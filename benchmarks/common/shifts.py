"""Ways to cut a data set into a source and a target that differ."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from sklearn.feature_extraction.text import TfidfVectorizer

from benchmarks.common import data
from kccadaml.core.arrays import Array, Matrix

Rows = tuple[Array, Array]


@dataclass(frozen=True)
class Pair:
    X: Matrix
    y: Array
    in_source: Array


def texts(source: Sequence[Sequence[str]], target: Sequence[Sequence[str]]) -> Pair:
    """From (class, text) rows, of which at most 1,500 a domain are drawn."""
    rng = np.random.default_rng(0)
    parts = [[rows[i] for i in rng.permutation(len(rows))[:1500]] for rows in (source, target)]
    labels, bodies = zip(*parts[0], *parts[1], strict=True)
    X = TfidfVectorizer(min_df=5, sublinear_tf=True).fit_transform(bodies)
    return Pair(X, np.array(labels), np.arange(len(labels)) < len(parts[0]))


def groups(*changes: str) -> Pair:
    """Each class is one newsgroup in the source and another in the target: "old>new"."""
    old, new = ({change.split(">")[side]: change for change in changes} for side in (0, 1))
    return texts(*([(of[g], text) for g, text in data.posts() if g in of] for of in (old, new)))


def posts_by_length() -> Pair:
    ordered = sorted(data.posts(), key=lambda post: len(post[1]))
    return texts(ordered[-6000:], ordered[3000:9000])


def reuters(name: str, classes: int) -> Pair:
    """Earlier stories to later ones, in the commonest topics."""
    earlier, later = (data.text_table(f"reuters-{name}-{part}") for part in ("train", "test"))
    topics, counts = np.unique([row[0] for row in later], return_counts=True)
    kept = set(topics[np.argsort(-counts, kind="stable")[:classes]])
    return texts(*([row for row in rows if row[0] in kept] for rows in (earlier, later)))


def tweets() -> Pair:
    """Which of two accounts wrote it: an earlier stretch of each, to its last."""
    rows = sorted(data.text_table("election-tweets-2016"), key=lambda row: row[1])
    accounts = [
        [(r[7], r[9]) for r in rows if r[7] == name] for name in sorted({r[7] for r in rows})
    ]
    return texts(
        *([row for account in accounts for row in account[s]] for s in (np.s_[:750], np.s_[-750:]))
    )


def sample(rows: Rows, count: int, classes: Sequence[int] | None = None) -> Rows:
    X, y = rows
    kept = np.flatnonzero(np.isin(y, y if classes is None else classes))
    kept = np.random.default_rng(1).permutation(kept)[:count]
    return X[kept], y[kept]


def biased(rows: Rows) -> Pair:
    """The paper's feature bias: the half with the largest sum over random columns is the source."""
    X, y = rows[0].astype(np.float32), rows[1]
    columns = np.random.default_rng(2).random(X.shape[1]) < 0.5
    unit = X if X.shape[1] > 100 else (X - X.mean(axis=0)) / (X.std(axis=0) + 1e-9)
    total = unit[:, columns].sum(axis=1)
    return Pair(X, y, total > np.median(total))


def altered(rows: Rows, change: Callable[[Array], Array]) -> Pair:
    """Half of the images, changed, are the target."""
    X, half = rows[0].copy(), len(rows[1]) // 2
    X[half:] = change(X[half:].reshape(-1, 28, 28)).reshape(-1, 784)
    return Pair(X, rows[1], np.arange(len(X)) < half)


def rotate(images: Array) -> Array:
    return np.asarray(ndimage.rotate(images, 30, axes=(1, 2), reshape=False, order=1))


def thicken(images: Array) -> Array:
    return np.asarray(ndimage.grey_dilation(images, size=(1, 3, 3)))


def move(images: Array) -> Array:
    return np.roll(images, (2, 2), axis=(1, 2))


def blur_and_dim(images: Array) -> Array:
    return np.asarray(ndimage.gaussian_filter(images, (0, 1.5, 1.5)) ** 2)


def speakers() -> Pair:
    """Deterding's vowels: eight speakers to seven others."""
    cells, y = data.uci("vowel/vowel.dat")
    return Pair(cells[:, 3:].astype(float), y, cells[:, 0] == "0")


def splice() -> Pair:
    """DNA junctions: sequences rich in G and C to the others."""
    cells, y = data.uci("splice/splice.dat")
    rich = np.isin(cells, ["G", "C"]).mean(axis=1)
    return Pair(np.hstack([cells == base for base in "ACGT"]) * 1.0, y, rich > np.median(rich))
