"""Over many generated fits, no two sentences of the terminal or of the page disagree."""

import html
import re

import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_rel

from kccadaml import adapt
from kccadaml.core.problem import Labels
from kccadaml.core.responses import Number
from kccadaml.evidence.verdict import compare
from kccadaml.report.terminal import verdict_text
from tests.monitoring.conftest import bookings, showing
from tests.report.test_verdict import NAMES

pytestmark = pytest.mark.usefixtures("few_trees")
STEPS = (
    r"Stop labelling|Label (?:about|rows|20)|[Ff]it again|Set a threshold|Add columns|would tell"
)


def generated_fit(seed):
    rng = np.random.default_rng(seed)
    n_classes, signal = rng.choice([0, 2, 2, 4]), rng.choice([0, 0.7, 3, 30])
    slopes, rarity = rng.normal(size=(2, 3, max(1, n_classes))), rng.choice([0, 2.5])
    slopes[1] = slopes[0] + rng.choice([0, 0, 2]) * slopes[1]

    def rows(count, own):
        X = rng.normal(size=(count, 3))
        scores = signal * X @ own + rng.gumbel(size=(count, own.shape[1]))
        scores[:, -1] -= rarity
        y = np.char.add("c", scores.argmax(axis=1).astype(str)) if n_classes else scores[:, 0]
        return pd.DataFrame(X, columns=list("abc")).assign(y=y)

    target = showing(rows(250, slopes[1]), rng.choice([0, 8, 40, 150, 150]), seed)
    method = rng.choice(["auto"] * 5 + ["source_only", "target_only", "kcca_daml"])
    method = "auto" if target.y.isna().all() else method
    return adapt(rows(300, slopes[0]), target, label="y", method=method, a=1, lam=64)


def check_story(result):
    said, model = result.to_dict(), result.model
    terminal = verdict_text(result.verdict, model.fit_evidence, model.schema, verbose=True)
    page = html.unescape(re.sub("<[^>]+>", "", result._page.partition("<body>")[2])).strip()
    assert terminal.startswith(f"Decision: {said['headline']}.") and page.startswith(
        said["headline"]
    )
    assert len(repr(result).splitlines()) <= 10
    use, saved = said["use"], said["method"]
    assert (use and NAMES[use] in said["headline"]) or said["headline"].startswith("Do not rely")
    for text in (terminal, page):
        assert len(re.findall(STEPS, text)) == 1 == len(re.findall(STEPS, said["next_step"]))
        assert "shipped" not in text and "±" not in text
        answers = dict(re.findall(r"better than the (.*?)\? (Yes|No|Cannot)", text))
        winners = [name for name, answer in answers.items() if answer == "No"]
        assert not use or (NAMES[use] in winners if winners else use in (saved, "old_model"))
        if beaten := re.search(r"it beats the (.*? model)", said["headline"]):
            assert answers[beaten[1] if use == saved else NAMES[use]] == (
                "Yes" if use == saved else "No"
            )
        if tied := re.search(r"not shown to beat the (.*? model)", said["headline"]):
            assert answers[tied[1]] == "Cannot" and said["reason"]
    assert ("Fit again with method" in said["next_step"]) == (use not in (None, saved, "old_model"))
    assert ("Stop" in said["next_step"]) <= (said["advice"]["action"] == "stop")
    assert ("more row" in said["next_step"]) <= bool(said["rows"])
    if use and said["rows"]:
        found, is_green = said[use], 'header class="helped"' in result._page
        missed = any(each["rows"] >= 5 and not each["recall"] for each in found.get("classes", ()))
        assert missed == ("never finds" in said["weakness"]) and not (is_green and said["weakness"])
        assert said["weakness"] or found["error"] < said["constant"]["error"] or not found["error"]
    return re.sub(r"the \S+ model|find .*", "", said["headline"])


def test_no_two_sentences_disagree():
    kinds = {check_story(generated_fit(seed)) for seed in range(48)}
    for state in (
        "it beats",
        "not shown to beat",
        "unchecked",
        "Do not rely",
        "for its probabilities",
    ):
        assert any(state in kind for kind in kinds), state


def test_a_model_with_no_mistake_needs_no_more_labels():
    old, new = (t.assign(y=t.deposit) for t in (bookings(400, 0), bookings(600, 1)))
    result = adapt(old, showing(new, 150), label="y")
    assert result.evidence["adapted"]["error"] == 0
    assert result.verdict.next_step.startswith("Stop labelling")


def test_an_update_lists_what_changed_and_never_says_to_stop():
    first, read = adapt(bookings(1000, 0), label="y"), []
    month = showing(bookings(400, 1), 200)
    same = adapt(first, month, label="y", on_read=read.append)
    adapt(first, month.assign(nights=month.index % 7 + 0.5), label="y", on_read=read.append)
    check_story(same)
    assert "of each new period" in same.verdict.next_step
    columns = [text.partition("\nRows")[0] for text in read]
    assert columns == [
        "Columns: as in the old model.",
        "Columns that have changed:\n  nights: number",
    ]


def test_a_list_of_some_values_says_that_there_are_more():
    rows = bookings(240, 0).assign(site=np.arange(240) % 12)
    with pytest.raises(ValueError, match=r"and 4 more\)"):
        adapt(rows, label="y", domain="site")


def test_a_lead_at_the_usual_level_does_not_displace_the_combined_model():
    rng, labels = np.random.default_rng(0), np.zeros(200)
    ours, noise = rng.normal(size=(2, 1, 200))
    given = Number(0, 1), Labels(np.arange(200), labels, np.ones(200))
    for shrunk in np.linspace(1, 0.7, 31):
        theirs = shrunk * ours + 0.5 * noise
        usual, strict = (
            compare(*given, ours, theirs, significance_to_lose=level) for level in (0.1, 0.01)
        )
        chance = ttest_rel(ours[0] ** 2, theirs[0] ** 2, alternative="greater").pvalue
        assert strict.gain == usual.gain and (strict.verdict == "hurt") <= (chance < 0.01)
    assert strict.verdict == "hurt"
