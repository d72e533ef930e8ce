"""Update a model file with new labels and no old rows."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from kccadaml import AdaptiveClassifier, AdaptiveRegressor, InputError, load_model
from tests.helpers import nonlinear, scored

STORED = Path(__file__).parent


def month(number, kind):
    """Fresh rows of one target."""
    task = scored(kind, labelled=20, seed=number)
    return task.X[:100], task.y[:100]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A model of classes with a threshold, fitted on a source and the rows of month 0."""
    task, path = nonlinear(labelled=100), tmp_path_factory.mktemp("first") / "first.kcca"
    model = AdaptiveClassifier(threshold=0.3, positive="no", ignore="noise")
    model.fit(task.X, task.y, sample_domain=task.domain).save(path)
    return path


def test_a_series_stands_alone_and_neither_grows_nor_wanders(first, tmp_path):
    test, files = scored(seed=99), [Path(shutil.copy(first, tmp_path))]
    for number in range(1, 7):
        X, y = month(number, "classes")
        files.append(tmp_path / f"{number}.kcca")
        AdaptiveClassifier(old_model=files[-2]).fit(X.drop(columns="old"), y).save(files[-1])
    sizes, last = [file.stat().st_size for file in files], files.pop()
    predicted = [load_model(file).predict_proba(test.X)[:, 1] for file in files]
    for file in files:
        file.unlink()
    predicted.append(load_model(last).predict_proba(test.X)[:, 1])
    losses = np.mean((np.array(predicted) - (test.truth == "yes")) ** 2, axis=1)
    assert sizes[-1] < 1.2 * sizes[1]
    assert losses[1:].mean() <= losses[0]
    assert 1 - predicted[-1].max() < 1.5 * (1 - predicted[0].max())  # no smoothing has added up
    model = load_model(last)
    assert model.evidence["weights"]["first_model"] > 0.1
    assert model.evidence["threshold"] == {"class": "no", "value": 0.3}
    assert "noise" not in model.schema.names


def test_a_series_keeps_what_earlier_updates_learned():
    """The level rises by 5 after the first model. The last update has too few labels to see it."""
    model = AdaptiveRegressor(old_scores="old").fit(*month(0, "number"))
    for number in (1, 2, 3):
        X, y = month(number, "number")
        y = np.where(np.arange(len(y)) < (20 if number < 3 else 1), y + 5, np.nan)
        model = AdaptiveRegressor(old_model=model).fit(X, y)
    test = scored("number", seed=99)
    assert np.mean(model.predict(test.X) - test.truth) > 3


def test_with_no_label_the_intervals_come_from_the_old_models_evidence(caplog):
    X, y = month(0, "number")
    old = AdaptiveRegressor(old_scores="old").fit(X, y)
    same = AdaptiveRegressor(old_model=old).fit(X, np.full(len(X), np.nan))
    assert_allclose(same.predict(X), old.predict(X), rtol=1e-5)
    half_widths = np.diff(same.predict_interval(X)) / 2
    assert_allclose(half_widths, 1.645 * old.evidence_["adapted"]["error"], rtol=1e-3)
    assert "a guess" not in caplog.text


def test_labels_that_the_old_model_learned_from_do_not_judge(first, caplog):
    task = scored(labelled=130)
    model = AdaptiveClassifier(old_model=first).fit(task.X.drop(columns="old"), task.y)
    assert model.evidence_["rows"] == 30
    assert "fitted on 100 of the labelled rows" in caplog.text


def test_three_odd_labels_hardly_move_it_and_the_columns_keep_their_ranges(caplog):
    X, y = month(0, "number")
    old = AdaptiveRegressor(old_scores="old").fit(X, y)
    few = month(1, "number")[0][:3]
    new = AdaptiveRegressor(old_model=old).fit(few, old.predict(few) + np.array([1.5, -0.5, 1]))
    assert "has only 3" in caplog.text
    assert np.abs(new.predict(X) - old.predict(X)).mean() < 0.1
    assert "Another unit?" not in caplog.text


def test_a_threshold_follows_another_positive_class_and_no_column_can_be_dropped(first):
    X, y = month(1, "classes")
    model = AdaptiveClassifier(old_model=first, positive="yes", method="kcca_daml").fit(X, y)
    assert model.evidence_["threshold"] == {"class": "yes", "value": pytest.approx(0.7)}
    with pytest.raises(InputError, match="The old model reads 'a'"):
        model.set_params(ignore="a").fit(X, y)


@pytest.mark.parametrize(
    ("file", "rows", "label"),
    [("version_1/sparse.kcca", "version_1/rows.csv", "kind"),
     ("version_2/classes.kcca", "version_2/rows.jsonl", "y")],
)  # fmt: skip
def test_earlier_releases_files_can_be_updated(cli, tmp_path, file, rows, label):
    old, rows, new = STORED / file, STORED / rows, tmp_path / "new.kcca"
    assert cli("fit", rows, f"--label={label}", f"--old-model={old}", f"--model={new}").code == 0
    assert_allclose(
        load_model(new).predict_proba(rows), load_model(old).predict_proba(rows), atol=0.1
    )
