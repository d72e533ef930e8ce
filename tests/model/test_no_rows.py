"""A model file gives away no training row, and no value that only one or two rows have."""

import zipfile
from dataclasses import fields, is_dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from kccadaml import KCCADAMLClassifier, adapt, load_model
from kccadaml.columns.text import TextColumn, fit_terms, least_row_counts
from kccadaml.core.arrays import as_dense
from kccadaml.core.bloom import ChanceMatches, count_matches, make_filter
from kccadaml.core.centroids import neighbour_groups
from kccadaml.kernels.least_squares import LeastSquares
from kccadaml.learners.features import Features
from kccadaml.members.student import STUDENTS
from kccadaml.model.dropping_rows import stored_rows
from kccadaml.model.predictor_parts import students_in
from tests.helpers import blobs, nonlinear
from tests.model.test_file import VERSION_1, VERSION_2, VERSION_3

pytestmark = pytest.mark.usefixtures("few_trees")


def matrices(part):
    """Every matrix within it, as dense rows."""
    if sparse.issparse(part) or (isinstance(part, np.ndarray) and part.ndim == 2):
        yield as_dense(part)
    elif is_dataclass(part):
        for field in fields(part):
            yield from matrices(getattr(part, field.name))
    elif isinstance(part, list | dict):
        for item in part.values() if isinstance(part, dict) else part:
            yield from matrices(item)


def count_held(model, X):
    """How many stored rows are one of these, as features or as a student scales them."""
    forms = [as_dense(X)]
    for student in students_in(model.predictor):
        features = Features(student.teachers.preprocessor, X)
        forms += [each.kernel.transform(features).dense for each in student.expansions]
    return sum(
        np.isclose(stored[:, None], rows, 0, 1e-4).all(axis=2).any(axis=1).sum()
        for stored in matrices(model)
        for rows in forms
        if stored.shape[1] == rows.shape[1] > 0
    )


def content(path):
    with zipfile.ZipFile(path) as file:
        return b"".join(map(file.read, file.namelist()))


def tables(task):
    rows = task.X.assign(y=task.y)
    return rows[task.domain >= 0], rows[task.domain < 0]


@pytest.mark.parametrize("method", ["auto", "kcca_daml", "source_only", "target_only", "pooled"])
def test_no_method_keeps_a_row(method, tmp_path):
    task = nonlinear("number", n_source=150, n_target=150)
    task.X["vector"] = list(np.random.default_rng(0).normal(size=(300, 20)))
    adapt(*tables(task), label="y", method=method, jobs=1).save(model=tmp_path / "m")
    model = load_model(tmp_path / "m")
    X = model.checked_features(model._whole_table(task.X, model.read_options(None, None)))
    assert count_held(model, X) == 0
    assert count_held(model, model.background) >= 16  # so the search does find rows


def test_the_papers_estimator_keeps_no_row_of_a_matrix(tmp_path):
    task = blobs(n_classes=3)
    KCCADAMLClassifier().fit(task.X, task.y, sample_domain=task.domain).save(tmp_path / "m")
    assert count_held(load_model(tmp_path / "m"), task.X) == 0


def test_rounding_the_stored_points_of_a_survey_gives_no_more_rows_than_strangers():
    rng = np.random.default_rng(0)
    answers = (rng.random((1200, 25)) < rng.uniform(0.15, 0.5, 25)).astype(float)
    X, strangers = answers[:600], answers[600:]
    y = np.where(np.arange(600) < 340, X[:, :5].sum(axis=1) > 1, -1)
    fitted = KCCADAMLClassifier().fit(X, y, sample_domain=np.repeat([1, -1], 300)).model_
    points = {tuple(row) for m in matrices(fitted) if m.shape[1] == 25 for row in m.round()}
    own, other = (sum(tuple(row) in points for row in rows) for rows in (X, strangers))
    assert own == other == 0


def test_a_value_needs_three_rows_to_be_in_the_file_or_on_the_page(tmp_path):
    task, rng = nonlinear(n_source=150, n_target=150), np.random.default_rng(0)
    words = ["the", "box", "was", "late", "very", "good", "my", "item", "is", "slow"]
    task.X["note"] = [" ".join(rng.choice(words, 7)) for _ in range(300)]
    task.X.loc[[3, 160], ["note", "shop"]] = "my code is zebra zebra zebra", "Walrus"
    task.X.loc[[4, 5, 161], ["note", "shop"]] = "my code is okapi", "Narwhal"
    adapt(*tables(task), label="y", jobs=1).save(model=tmp_path / "m", report=tmp_path / "r.html")
    stored, page = content(tmp_path / "m").lower(), (tmp_path / "r.html").read_bytes().lower()
    assert b"okapi" in stored and b"narwhal" in stored
    assert not any(word in text for word in (b"zebra", b"walrus") for text in (stored, page))


def test_the_terms_of_one_labelled_text_cannot_be_told_by_their_weight(monkeypatch):
    rng = np.random.default_rng(0)
    words, is_yes = np.array([f"w{n}" for n in range(1500)]), rng.random(800) < 0.5
    texts = [" ".join([*rng.choice(words, 15), "good" if yes else "bad"]) for yes in is_yes]
    rows = pd.DataFrame({"note": texts, "y": np.where(is_yes, "yes", "no")})
    rows.loc[440:, "y"] = None

    def purity():
        """Of the ten terms whose weights are nearest to a labelled text's, the share in it."""
        fitted = adapt(rows[:400], rows[400:], label="y", jobs=1)._fitted
        (column,), shares = fitted.model.schema.columns, []
        (expansion,) = fitted.fit[STUDENTS][0].student.predictor.expansions
        terms, weights = np.array(column.terms), expansion.term_slopes[0] / column.idf
        for text in texts[400:440]:
            is_own = np.isin(terms, text.split())
            nearest = np.argsort(np.abs(weights - np.median(weights[is_own])))[:10]
            shares.append(is_own[nearest].mean())
        return np.mean(shares)

    rounded = purity()
    monkeypatch.setattr("kccadaml.members.student_kernel._to_powers_of_two", lambda x: x)
    assert rounded < min(0.3, purity() / 2)


def test_no_stored_probability_confirms_a_guessed_row():
    task = nonlinear()
    model = adapt(*tables(task), label="y", jobs=1).model
    exact = model.predict_proba(task.X[task.domain < 0])[:, 1]
    assert np.isclose(exact[:, None], model.validation.on_target[1], 0, 1e-7).sum() < 3
    flagged = model.with_threshold(share=0.2, positive="yes").predict(task.X[task.domain < 0])
    assert np.mean(flagged == "yes") == pytest.approx(0.2, abs=0.015)


@pytest.mark.parametrize(
    "path",
    [
        *VERSION_1.glob("*.kcca"),
        *VERSION_2.glob("*.kcca"),
        *(VERSION_3 / f"{name}.kcca" for name in ("classes", "number", "segments", "update")),
    ],
    ids=lambda path: f"{path.parent.name} {path.stem}",
)
def test_an_update_drops_an_earlier_files_rows_and_predicts_nearly_as_it_did(path, tmp_path):
    old, rows = load_model(path), next(path.parent.glob("rows.*"))
    adapt(rows, label="new label", old_model=path, jobs=1).save(model=tmp_path / "m")
    new = load_model(tmp_path / "m")
    kept, held = new.schema.old_model.model, stored_rows(old.predictor)
    for X in (X for X in (*held, old.background) if X.shape[0]):
        assert count_held(old, X)
        assert not count_held(kept, X[np.flatnonzero(as_dense(X).any(axis=1))])
    before, after = (m.predict_proba(rows) if m.classes else m.predict(rows) for m in (old, new))
    assert np.abs(after - before).mean() < 0.1 * before.std()


def test_an_earlier_files_rare_terms_are_told_by_their_inverse_frequencies():
    counts = np.array([1, 2, 3, 7, 2, 5])
    idf = (1 + np.log(101 / (1 + counts))) * [1, 1, 1, 1, 0.5, 0.5]
    terms = ["a", "b", "c", "d", "a b", "c d"]
    for kept in (counts > 0, counts > 1, counts != 2):
        column = TextColumn("", 1.0, list(np.array(terms)[kept]), idf[kept])
        assert_allclose(least_row_counts(column), counts[kept])
    assert fit_terms(["a a a a b", "a b", "b"], 1, 10, pairs=False)[0] == ["b"]


@pytest.mark.parametrize("seed", range(20))
def test_groups_share_no_row_and_hold_neither_copies_nor_their_seed(seed):
    rng = np.random.default_rng(seed)
    keys = rng.integers(rng.integers(1, 60), size=rng.integers(1, 60))
    groups = neighbour_groups(keys, keys, rng.random((len(keys), len(keys))))
    assert groups.shape[1] >= 3 and (len(groups) or len(set(keys)) < 4)
    assert (
        np.bincount(keys[groups].ravel(), minlength=60) <= np.bincount(keys, minlength=60)
    ).all()
    for own, group in zip(keys, keys[groups], strict=False):
        assert len({own, *group}) == len(group) + 1


@pytest.mark.parametrize("n_rows", [8, 60])
@pytest.mark.parametrize("n_sparse", [0, 20])
def test_least_squares_is_ridge_regression(n_rows, n_sparse):
    from sklearn.linear_model import Ridge

    rng = np.random.default_rng(0)
    X, values = rng.normal(size=(n_rows + 5, 12 + n_sparse)), rng.normal(size=(2, n_rows))
    own, other = (
        (part[:, :12], sparse.csr_matrix(part[:, 12:]) if n_sparse else None)
        for part in (X[5:], X[:5])
    )
    solver = LeastSquares.of(*own, ridge=0.1)
    ridge = Ridge(0.1 * (X[5:] ** 2).sum(axis=1).mean(), fit_intercept=False).fit(X[5:], values.T)
    assert_allclose(solver.coefficients(values), ridge.coef_, atol=1e-9)
    assert_allclose(solver.hat_matrix(*other) @ values.T, ridge.predict(X[:5]), atol=1e-9)


def test_a_filter_knows_its_rows_but_cannot_confirm_one():
    keys = np.random.default_rng(0).integers(2**32, size=(3, 52_000), dtype=np.uint32)
    filters = [make_filter(keys[:, :1000]), make_filter(keys[:, 1000:2000])]
    matches, chance_matches = count_matches(filters, keys), ChanceMatches.of(filters, 0.0)
    counts = np.bincount(matches[2000:])
    assert (matches[:2000] == 3).all() and counts[3] / 50_000 > 2 / 150
    assert_allclose(np.cumsum(counts) / 50_000, chance_matches.at_most, atol=0.01)
    assert chance_matches.most_matches(counts) == 3
    assert chance_matches.most_matches(np.bincount(matches[1990:2090])) == 2


def test_a_stored_filter_has_these_bits():
    keys = np.array([[1], [2], [3]], np.uint32)
    mixed = [0x9E3779B1, 2 * 0x85EBCA77 % 2**32, 3 * 0xC2B2AE3D % 2**32]
    assert make_filter(keys).tolist() == [[128 >> (key >> 29)] for key in mixed]
