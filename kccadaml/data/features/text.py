"""Tf-idf for text in any script."""

import re
from collections.abc import Sequence

import numpy as np
import regex
from scipy import sparse

from kccadaml.tables.table import fold
from kccadaml.arrays import Array, Matrix

# These scripts put no space between words, so their characters count singly and in pairs.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_TOKEN = regex.compile(
    rf"([{_UNSPACED}]+)|([[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+|\p{{So}})", regex.VERSION1
)
_ASCII_TOKEN = re.compile("[a-z0-9]+")


def tokens(text: str) -> list[str]:
    """Stored models depend on this rule: changing it needs a new model format."""
    if text.isascii():
        return _ASCII_TOKEN.findall(text.lower())  # the same rule, several times faster
    found = []
    for run, word in _TOKEN.findall(fold(text)):
        if word:
            found.append(word)
        else:
            found.extend(run)
            found.extend(run[i : i + 2] for i in range(len(run) - 1))
    return found


def fit_terms(texts: Sequence[str], min_count: int, max_terms: int) -> tuple[list[str], Array]:
    """The commonest terms counted more than `min_count` times, and their inverse frequencies."""
    from sklearn.feature_extraction.text import CountVectorizer  # a second to import

    if not any(map(tokens, texts)):
        return [], np.zeros(0)
    counter = CountVectorizer(analyzer=tokens)
    counts = counter.fit_transform(texts)
    totals = np.asarray(counts.sum(axis=0)).ravel()
    commonest = np.argsort(-totals, kind="stable")[:max_terms]
    kept = np.sort(commonest[totals[commonest] > min_count])
    rows_with = np.bincount(counts.indices)[kept]
    return counter.get_feature_names_out()[kept].tolist(), 1 + np.log(
        (1 + len(texts)) / (1 + rows_with)
    )


def tf_idf(texts: Sequence[str], terms: Sequence[str], idf: Sequence[float]) -> Matrix:
    """Rows of (1 + log count) * idf at unit length."""
    from sklearn.feature_extraction.text import TfidfVectorizer

    vectorizer = TfidfVectorizer(analyzer=tokens, vocabulary=terms, sublinear_tf=True)
    vectorizer.idf_ = np.array(idf)
    return sparse.csr_matrix(vectorizer.transform(texts))
