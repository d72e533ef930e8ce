"""Our encoding time over the libraries' own calls, and text encoders against each other."""

import argparse
import io
import os
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import normalize

from benchmarks.common import data
from benchmarks.common.running import print_table
from benchmarks.common.texts import text_shifts
from kccadaml.core.arrays import Array, Matrix
from kccadaml.encoders.encoder import DEFAULT_IMAGE, RECOMMENDED_TEXT, open_pretrained
from kccadaml.encoders.weights import checked_folder

TEXT_ENCODERS = [
    RECOMMENDED_TEXT,
    "sentence-transformers/all-MiniLM-L6-v2",
    "sentence-transformers/all-MiniLM-L12-v2",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    "sentence-transformers/all-mpnet-base-v2",
]
ROWS, LABELS, WORDS, DRAWS = 100, 25, 20, 20  # rows a domain, and labels in the target
FASTEST = TEXT_ENCODERS[1]  # under torch; there our own work shows most
ROUNDS = 5


def pooled_loss(X: Matrix, y: Array) -> float:
    """The Brier score on hidden target rows, where a labelled target row counts five times."""
    losses = []
    for seed in range(DRAWS):
        known, hidden = np.split(ROWS + np.random.default_rng(seed).permutation(ROWS), [LABELS])
        rows = np.r_[:ROWS, known]
        model = LogisticRegression(C=5).fit(X[rows], y[rows], np.where(rows < ROWS, 1, 5))
        misses = model.predict_proba(X[hidden]) - (model.classes_ == y[hidden, None])
        losses.append((misses**2).sum(axis=1).mean())
    return float(np.mean(losses))


def compare() -> None:
    rng, tasks = np.random.default_rng(0), {}
    for task, sides in text_shifts().items():
        rows = [side[i] for side in sides for i in rng.permutation(len(side))[:ROWS]]
        starts = [" ".join(text.split()[:WORDS]) for _, text in rows]
        tasks[task] = starts, np.array([label for label, _ in rows])
    terms = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    baseline = np.array([pooled_loss(terms.fit_transform(texts), y) for texts, y in tasks.values()])
    table = []
    for name in TEXT_ENCODERS:
        with empty_cache():
            encoder, start = open_pretrained("text", name), time.process_time()
            vectors = [normalize(encoder.encode(texts, str)) for texts, _ in tasks.values()]
            rate = round(2 * ROWS * len(tasks) / (time.process_time() - start))
        ratios = [
            pooled_loss(normalize(X - X.mean(axis=0)), y)
            for X, (_, y) in zip(vectors, tasks.values(), strict=True)
        ] / baseline
        table.append([name, *ratios, float(np.exp(np.log(ratios).mean())), rate])
    print_table(["Loss over tf-idf's", *tasks, "Mean", "Texts a CPU second"], table)


def overhead() -> None:
    import torch
    from PIL import Image
    from sentence_transformers import SentenceTransformer
    from transformers import AutoImageProcessor, AutoModel

    def folder(modality: str, name: str) -> str:
        return str(checked_folder(name, open_pretrained(modality, name).revision))

    def png(digit: Array) -> bytes:
        file = io.BytesIO()
        Image.fromarray((digit.reshape(28, 28) * 255).astype(np.uint8)).save(file, "PNG")
        return file.getvalue()

    sentences = SentenceTransformer(folder("text", FASTEST))
    processor = AutoImageProcessor.from_pretrained(folder("image", DEFAULT_IMAGE))
    model = AutoModel.from_pretrained(folder("image", DEFAULT_IMAGE)).to(sentences.device)

    def their_images(files: Sequence[bytes]) -> Any:
        pixels = processor([Image.open(io.BytesIO(file)) for file in files], return_tensors="pt")
        with torch.inference_mode():
            return model(**pixels.to(model.device)).pooler_output.cpu()

    tweets = list(dict.fromkeys(row[9] for row in data.text_table("election-tweets-2016")))[:256]
    digits = [png(digit) for digit in data.digits()[0][:16]]
    print_table(
        ["Encoder", "Rows", "Our CPU time over the library's", "Cached"],
        [
            time_ratios("text", FASTEST, tweets, sentences.encode),
            time_ratios("image", DEFAULT_IMAGE, digits, their_images),
        ],
    )


def time_ratios(
    modality: str, name: str, cells: Sequence[Any], theirs: Callable[[Any], Any]
) -> list[Any]:
    """Medians of rounds that take turns, with both networks already loaded."""
    ratios = []
    for _ in range(ROUNDS):
        with empty_cache():
            encoder, marks = open_pretrained(modality, name), [time.process_time()]
            theirs(cells)
            marks.append(time.process_time())
            for _ in ("cold", "cached"):
                encoder.encode(cells, str)
                marks.append(time.process_time())
        seconds = np.diff(marks)
        ratios.append(seconds[1:] / seconds[0])
    cold, cached = np.median(ratios, axis=0)
    return [name, len(cells), cold, f"{cached:.4f}"]


@contextmanager
def empty_cache() -> Iterator[None]:
    before = dict(os.environ)
    with tempfile.TemporaryDirectory() as os.environ["KCCADAML_CACHE"]:
        try:
            yield
        finally:
            os.environ.clear()
            os.environ.update(before)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compare", action="store_true", help="compare text encoders instead")
    (compare if parser.parse_args().compare else overhead)()


if __name__ == "__main__":
    main()
