"""Free text in any script: tf-idf of words, pairs and emoticons, beside an encoder's vectors."""

import re
from array import array
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import regex
from scipy import sparse

from kccadaml.columns.column import EMPTY, Column, Encoded, RawColumn
from kccadaml.columns.vectors import Embedding
from kccadaml.core.arrays import Array, Matrix, evenly_spaced
from kccadaml.core.centroids import MIN_SHARED_ROWS
from kccadaml.core.problem import Role
from kccadaml.encoders.encoder import Pretrained, open_pretrained
from kccadaml.io.table import Table, normalise_text
from kccadaml.values.categories import MISSING_MARKERS, read_categories

PAIR_WEIGHT = 0.5  # of a word pair against a word: pairs are many, and each is weak evidence

# These scripts put no space between words, so their characters count singly and in pairs.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_TOKEN = regex.compile(
    rf"([{_UNSPACED}]+)|([[\p{{L}}\p{{M}}\p{{N}}]--[{_UNSPACED}]]+|\p{{So}})", regex.VERSION1
)
_ASCII_TOKEN = re.compile("[a-z0-9]+")
_EMOTICON = re.compile(
    r"[:;=]['-]?(?:[()\[\]]|[dpo/\\|*](?![\w/\\]))|</?3(?!\d)|\^_*\^|[-><;]_+[-><;]"
)


def tokens(text: str) -> list[str]:
    """Stored models depend on this rule: changing it needs a new model format."""
    if text.isascii():
        return _ASCII_TOKEN.findall(text.lower())  # the same rule, several times faster
    found = []
    for run, word in _TOKEN.findall(normalise_text(text)):
        if word:
            found.append(word)
        else:
            found.extend(run)
            found.extend(run[i : i + 2] for i in range(len(run) - 1))
    return found


def emoticons(text: str) -> list[str]:
    """Terms beside the words. They are in no pair, so a model that lacks them is unaffected."""
    return _EMOTICON.findall(text.lower() if text.isascii() else normalise_text(text))


@dataclass(frozen=True)
class TextColumn(Column):
    terms: list[str]  # a pair has a space in it
    idf: Array
    encoder: Pretrained | None = None
    embedding: Embedding | None = None

    kind = "text"
    is_unit_vector = True

    @classmethod
    def recognises(cls, raw: RawColumn) -> bool:
        """Most values have three words or more and few repeat, or have two and none repeats."""
        parts = [read_categories(table, raw.header) for table in raw.tables]
        counts = [
            c
            for p in parts
            for v, c in zip(p.values, p.counts, strict=True)
            if v not in MISSING_MARKERS
        ]
        values = sorted({value for part in parts for value in part.values} - MISSING_MARKERS)
        if not values or raw.named_as_id:
            return False
        sample, distinct = (
            [values[i] for i in evenly_spaced(len(values), 500)],
            len(counts) / sum(counts),
        )
        # Codes such as A-17-x split into several tokens too, but are unspaced ASCII.
        wordy = [len(tokens(v)) >= 3 and (" " in v or not v.isascii()) for v in sample]
        if distinct > 0.9 and len({value.split()[0] for value in sample}) > 1:
            wordy = [many or " " in value for many, value in zip(wordy, sample, strict=True)]
        return bool(np.mean(wordy) > 0.5 and (len(values) > 50 or distinct > 0.3))

    @classmethod
    def fit(cls, raw: RawColumn) -> Self | str:
        options = raw.options
        texts = [text for table in raw.tables for text in table.text(raw.header).to_pylist()]
        # An encoder reads emoticons itself, and beside it they cost accuracy as terms.
        with_emoticons = options.word_pairs and not options.encoder
        terms, idf = fit_terms(
            texts, options.min_count, options.max_terms, options.word_pairs, with_emoticons
        )
        if not any(texts):
            return EMPTY
        if not options.encoder:
            return cls(raw.header, 1.0, terms, idf) if terms else "no term recurs"
        encoder = open_pretrained("text", options.encoder)
        vectors = [_vectors(encoder, table, raw.header) for table in raw.tables]
        return cls(raw.header, 1.0, terms, idf, encoder, Embedding.fit(np.vstack(vectors)))

    def encode(self, table: Table) -> Encoded:
        texts = table.text(self.name).to_pylist()
        features = tf_idf(texts, self.terms, self.idf)
        known = np.diff(features.indptr) > 0
        if self.encoder and self.embedding:
            vectors = self.embedding.apply(_vectors(self.encoder, table, self.name))
            features = sparse.hstack([features, vectors], format="csr")
            known[:] = True
        lengths = np.array([len(text) or np.nan for text in texts])
        return Encoded(self.weight * features, np.where(known, lengths, -lengths))

    @property
    def features(self) -> list[tuple[str, Role]]:
        terms = [(f"{self.name}: {term}", Role.TERM) for term in self.terms]
        return terms + (self.embedding.features(self.name) if self.embedding else [])

    @property
    def description(self) -> str:
        beside = f", and vectors from {self.encoder.full_name}" if self.encoder else ""
        return f"text, {len(self.terms):,} terms{beside}"


def _vectors(encoder: Pretrained, table: Table, header: str) -> Array:
    return encoder.encode(
        table.text(header).to_pylist(), lambda row: table.cell_location(row, header)
    )


def _terms_of(text: str, pairs: bool, with_emoticons: bool) -> list[str]:
    """With neither, only the words, as in the paper."""
    words = tokens(text)
    word_pairs = [f"{one} {other}" for one, other in pairwise(words)] if pairs else []
    return [*words, *word_pairs, *(emoticons(text) if with_emoticons else ())]


def fit_terms(
    texts: Sequence[str], min_count: int, max_terms: int, pairs: bool, with_emoticons: bool = False
) -> tuple[list[str], Array]:
    """The commonest terms counted more than `min_count` times, and their inverse frequencies.

    A term that only one or two rows have may be a name or a password, and is never kept.
    """
    totals: Counter[str] = Counter()
    rows_with: Counter[str] = Counter()
    for text in texts:
        totals.update(found := _terms_of(text, pairs, with_emoticons))
        rows_with.update(set(found))
    common = [
        term
        for term, count in rows_with.items()
        if count >= MIN_SHARED_ROWS and totals[term] > min_count
    ]
    terms = sorted(sorted(common, key=lambda term: (-totals[term], term))[:max_terms])
    idf = 1 + np.log((1 + len(texts)) / (1 + np.array([rows_with[term] for term in terms])))
    return terms, idf * _term_weights(terms)


def _term_weights(terms: Sequence[str]) -> Array:
    return np.array([PAIR_WEIGHT if " " in term else 1 for term in terms])


def least_row_counts(column: TextColumn) -> Array:
    """How many rows had each term, at least, as far as the inverse frequencies show it."""
    idf = column.idf / _term_weights(column.terms)
    ratios = np.exp(idf.max(initial=0) - idf)  # of 1 + its count to 1 + the lowest count
    # The next count is at least one higher than the lowest, which bounds that.
    step = ratios[ratios > 1 + 1e-6].min(initial=np.inf) - 1
    return np.asarray(np.round(max(2, 1 / step) * ratios - 1, 3))


def tf_idf(texts: Sequence[str], terms: Sequence[str], idf: Array) -> Matrix:
    """Rows of (1 + log count) * idf at unit length. scikit-learn's takes seconds to import."""
    numbers = {term: n for n, term in enumerate(terms)}
    kinds = any(" " in term for term in terms), any(map(_EMOTICON.fullmatch, terms))
    found, ends = array("i"), [0]
    for text in texts:
        found.extend([numbers[term] for term in _terms_of(text, *kinds) if term in numbers])
        ends.append(len(found))
    X = sparse.csr_matrix((np.ones(len(found)), np.array(found), ends), (len(texts), len(terms)))
    X.sum_duplicates()
    X.data = (1 + np.log(X.data)) * idf[X.indices]
    X.data /= np.repeat(np.sqrt(X.power(2) @ np.ones(len(terms))), np.diff(X.indptr))
    return X
