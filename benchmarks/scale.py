"""The landmark form: its error beside the exact one's, and how time and memory grow."""

import argparse
import resource
from functools import partial

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.kernel_approximation import Nystroem
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

from benchmarks.common import data, shifts
from benchmarks.common.running import print_table, timed
from benchmarks.common.tasks import Draw, draw

LANDMARKS = 1000


def nystroem(task: Draw) -> tuple[float, float]:
    """Seconds and error with scikit-learn's usual width, at the best C in hindsight."""
    labelled, runs = task.y >= 0, []
    for C in (1, 10):
        features = Nystroem(gamma=1 / task.X.var() / 784, n_components=LANDMARKS, random_state=0)
        model = make_pipeline(features, LogisticRegression(C=C, max_iter=1000))
        seconds = timed(partial(model.fit, task.X[labelled], task.y[labelled]))[0]
        runs.append((seconds, task.error(model.predict(task.X[task.unlabelled]))))
    return min(runs, key=lambda run: run[1])


def fashion() -> None:
    """Ten labels a class. The source is the half with more ink in random pixels."""
    small, large = (
        draw(shifts.biased(shifts.sample(data.fashion(), n)), 10, 0) for n in (7000, 70_000)
    )
    results = {}
    for name, task, landmarks in (
        ("7,000 rows, exact", small, None),
        ("7,000 rows, landmarks", small, LANDMARKS),
        ("70,000 rows, landmarks", large, LANDMARKS),
    ):
        seconds, model = timed(partial(task.fit, n_landmarks=landmarks))
        results[name] = seconds, task.error_of(model)
    results["70,000 rows, Nystroem and LogisticRegression"] = nystroem(large)
    print_table(["Fit", "Seconds", "Error"], [[name, *run] for name, run in results.items()])
    _, few, many, theirs = (seconds for seconds, _ in results.values())
    print(
        f"\nTen times the rows: {many / few:.1f} times the time, {many / theirs:.1f} times theirs."
    )


def text() -> None:
    """100,000 generated documents on 100,000 terms, which would take 80 GB dense."""
    rng, size, length = np.random.default_rng(0), 100_000, 80
    y, in_source = rng.integers(2, size=size), np.arange(size) < size // 2
    terms = (size ** rng.random((size, length))).astype(int)  # Zipf's law
    # A tenth of the words belong to the class, and half of those differ between the domains.
    topic = rng.integers(200, size=(size, length // 10)) + 100 * in_source[:, None]
    terms[:, : length // 10] = 1000 + 1000 * y[:, None] + topic
    starts = np.arange(size + 1) * length
    X = sparse.csr_matrix((np.ones(terms.size), terms.ravel(), starts), shape=(size, size))
    X.sum_duplicates()
    _show_peak(
        draw(shifts.Pair(TfidfTransformer(sublinear_tf=True).fit_transform(X), y, in_source), 50, 0)
    )


def _show_peak(task: Draw) -> None:
    seconds, model = timed(task.fit)
    error = task.error_of(model)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9
    print(f"Fit in {seconds:.0f} s, error {error:.2f}%, peak memory {peak:.1f} GB with the data.")


if __name__ == "__main__":
    runs = {run.__name__: run for run in (fashion, text)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", choices=runs)
    runs[parser.parse_args().run]()
