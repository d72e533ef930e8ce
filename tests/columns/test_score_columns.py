"""An old model's scores, however they are written, come out as the same predictions."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kccadaml import InputError
from kccadaml.columns.options import TableOptions
from kccadaml.learners.old_model import fit_old_model
from kccadaml.task.reading import read_domains

ROWS = 60
P = np.linspace(0, 1, ROWS).round(2)  # of "yes", with an exact 0 and 1
SAYS_YES = P > 0.5
LABELS = np.where(np.arange(ROWS) % 3, None, np.where(P > 0.3, "yes", "no"))


@pytest.fixture
def read(tmp_path):
    """The domains, and the old model's predictions, (outputs, rows)."""

    def run(scores, y=LABELS, positive=None, features=True, **dialect):
        columns = {"x": np.cos(np.arange(ROWS))} if features else {}
        pd.DataFrame({**columns, "y": y, **scores}).to_csv(
            tmp_path / "t.csv", index=False, **dialect
        )
        options = TableOptions(label="y", old_scores=list(scores))
        domains = read_domains([tmp_path / "t.csv"], [], options, positive=positive)
        schema = domains.schema
        return domains, schema.old_model.score_features(schema.classes).predict(domains.X)

    return run


@pytest.mark.parametrize(
    ("scores", "options"),
    [
        ({"p_yes": P, "p_no": 1 - P}, {}),
        ({"P_YES": P, "p_No": 1 - P}, {"sep": ";", "decimal": ","}),
        ({"prob_yes": P, "prob_no": 1 - P}, {}),
        ({"yes": 100 * P, "no": 100 - 100 * P}, {}),
        ({"p_yes": P, "p_no": np.where(SAYS_YES, np.nan, 1 - P)}, {}),
        ({"p_no": 1 - P}, {}),
        ({"risk": P}, {}),
        ({"p_no_churn": 1 - P}, {}),
        ({"risk": 1 - P}, {"positive": "no"}),
        ({"risk": (100 * P).round().astype(int)}, {}),
        ({"risk": [f"{p:.0%}" for p in P]}, {}),
    ],
)
def test_probabilities(read, scores, options):
    domains, predictions = read(scores, **options)
    assert domains.schema.classes == ["no", "yes"]
    assert domains.schema.names == ["x"]
    assert_allclose(predictions, [1 - P, P], atol=1e-6)


@pytest.mark.parametrize(
    "answers",
    [("no", "yes"), ("NO", " Yes"), ("No.", "**Yes**"), (0, 1), (0.0, 1.0)],
)
def test_predicted_classes(read, answers):
    domains, predictions = read({"said": np.where(SAYS_YES, answers[1], answers[0])})
    assert domains.schema.classes == ["no", "yes"]
    assert_allclose(predictions, [~SAYS_YES, SAYS_YES], atol=1e-6)


def test_a_predicted_number_from_zero_to_one_is_no_probability(read):
    domains, predictions = read({"old": P}, y=np.where(np.arange(ROWS) % 2, np.nan, P**2))
    assert domains.schema.classes is None
    assert_allclose(predictions, [P], atol=1e-6)


def test_a_missing_score_is_noted_and_not_read_as_zero(read, caplog):
    predictions = read({"risk": np.where(np.arange(ROWS) < 7, np.nan, P)})[1]
    assert np.isnan(predictions[1]).tolist() == (np.arange(ROWS) < 7).tolist()
    assert "missing on 7 of" in caplog.text


def test_classes_that_only_one_side_knows(read):
    y = np.where(np.arange(ROWS) % 10 == 1, "maybe", LABELS)
    domains, predictions = read({"p_yes": P / 2, "p_no": (1 - P) / 2, "p_late": 0.5}, y)
    assert domains.schema.classes == ["late", "maybe", "no", "yes"]
    assert_allclose(predictions, [0.5 + 0 * P, 0 * P, (1 - P) / 2, P / 2], atol=1e-6)
    # As a teacher it must not rule out the class that it never knew.
    problem = domains.ordered(seed=0).problem
    assert_allclose(fit_old_model(problem).predictor.predict(problem.X)[1], 1 / 4, atol=0.01)


def test_a_third_answer_to_yes_or_no_is_no_score(read):
    said = np.where(P > 0.9, "I cannot tell", np.where(SAYS_YES, "yes", "no"))
    domains, predictions = read({"said": said})
    assert domains.schema.classes == ["no", "yes"]
    assert (np.isnan(predictions[0]) == (P > 0.9)).all()


def test_a_third_answer_among_other_classes_is_a_class_with_a_note(read, caplog):
    y = np.where(SAYS_YES, "cat", "dog")
    assert read({"said": np.where(P > 0.9, "fox.", y)}, y)[0].schema.classes == [
        "cat",
        "dog",
        "fox",
    ]
    assert "no label has: 'fox'" in caplog.text


def test_points_out_of_ten_are_refused(read):
    with pytest.raises(InputError, match="none above 10"):
        read({"risk": 10 * P})


def test_with_no_other_column_the_scores_are_the_features(read):
    domains, predictions = read({"risk": P}, features=False)
    assert domains.schema.names == ["risk"]
    assert_allclose(predictions[1], P, atol=1e-6)


@pytest.mark.parametrize(
    ("scores", "y", "message"),
    [
        ({"risk": 8 * P - 4}, LABELS, "line 2, column 'risk': '-4.0' is no probability"),
        ({"risk": np.r_[P[:-1], 7]}, LABELS, "line 61, .* is no probability from 0 to 1\\."),
        ({"risk": [*P[:-1], "high"]}, LABELS, "line 61, column 'risk'"),
        ({"risk": np.nan}, LABELS, "is empty"),
        ({"risk": np.where(pd.isna(LABELS), np.nan, P)}, LABELS, "rows to be predicted too"),
        ({"p_cat": P, "p_dog": 1 - P}, LABELS, "share no class"),
        ({"first": P, "second": 1 - P}, LABELS, "does not say which class"),
        ({"risk": P}, np.where(SAYS_YES, "cat", "dog"), "name that class"),
    ],
)
def test_scores_that_cannot_be_read_get_the_cause(read, scores, y, message):
    with pytest.raises(InputError, match=message):
        read(scores, y)
