"""`fit --old-scores`, and the commands that follow it."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from kccadaml import AdaptiveClassifier, load_model
from tests.helpers import scored

TASK = scored()
FIT = ["fit", "t.csv", "--label=y", "--model=m"]


@pytest.fixture(autouse=True)
def target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    TASK.X.assign(y=TASK.y).to_csv("t.csv", index=False)


def test_the_first_question_is_about_the_old_model_whose_scores_predict_needs(cli):
    result = cli(*FIT, "--old-scores=old", "--report=r.html")
    assert "old: the old model's probability of yes" in result.out
    assert "Is it better than the old model? Yes." in result.out
    assert "Old model" in Path("r.html").read_text(encoding="utf-8")
    estimator = AdaptiveClassifier(old_scores="old").fit(TASK.X, TASK.y)
    assert_allclose(
        load_model("m").predict_proba("t.csv"), estimator.predict_proba(TASK.X), atol=1e-3
    )
    TASK.X.drop(columns="old").to_csv("bare.csv", index=False)
    refused = cli("predict", "m", "bare.csv")
    assert refused.code == 1
    assert "no column 'old'" in refused.err
    assert "needs the old model's scores" in refused.err


def test_from_no_label_through_suggest_to_a_better_model(cli):
    rows = TASK.X.rename(columns={"old": "p_yes"})  # as `suggest` names our own probability
    rows.assign(y=None).to_csv("t.csv", index=False)
    assert "Decision: Keep the old model." in cli(*FIT, "--old-scores=p_yes").out
    before = load_model("m").predict("t.csv")
    assert (before == np.where(rows["p_yes"] > 0.5, "yes", "no")).all()
    cli("suggest", "m", "t.csv", "-n", 30, "--output=next.csv")
    suggested = pd.read_csv("next.csv")
    assert_allclose(suggested["p_yes"], rows["p_yes"][suggested["row"] - 1])
    suggested.assign(y=TASK.truth[suggested["row"] - 1]).to_csv("next.csv", index=False)
    assert "30 of those with a label" in cli(*FIT, "--old-scores=p_yes", "--labels=next.csv").out
    after = load_model("m").predict("t.csv")
    assert np.mean(after != TASK.truth) < 0.8 * np.mean(before != TASK.truth)


def test_scores_for_the_wrong_class_get_a_caution(cli):
    result = cli(*FIT, "--old-scores=old", "--positive=no", "--method=kcca_daml")
    assert "worse than chance" in result.out


def test_a_pickle_is_never_opened(cli):
    Path("old.pkl").write_bytes(pickle.dumps({"any": "model"}))
    result = cli(*FIT, "--old-model=old.pkl")
    assert result.code == 1
    assert "is a pickle" in result.err
    assert "--old-scores" in result.err
