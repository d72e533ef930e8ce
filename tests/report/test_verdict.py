"""The headline, the replies and the chart tell one story, of the shipped model."""

import html
import re
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

from kccadaml import adapt, load_model
from kccadaml.evidence.evidence import Figure
from kccadaml.members.priors import Shares
from kccadaml.members.registry import TARGET_ONLY
from kccadaml.report.heat_map import render_heat_map
from kccadaml.report.page.charts import Axis
from kccadaml.report.verdict import Verdict
from tests.helpers import nonlinear, scored, write_task

pytestmark = pytest.mark.usefixtures("few_trees")
FIT = ["fit", "s.csv", "t.csv", "--label=y", "--model=m", "--report=page"]
NAMES = {
    "adapted": "combined model",
    "kcca_daml": "KCCA-DAML model",
    "old_model": "old model",
    "source_only": "old-data model",
    "target_only": "new-labels model",
    "pooled": "pooled model",
}


@pytest.fixture(autouse=True)
def in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def chart_answers(page):
    """For each rival, where its band lies beside the shipped model's line."""
    answers = {}
    for svg in re.findall(r"<svg [^>]*data-model=.*?</svg>", page):
        chart = ElementTree.fromstring(svg)
        band, line = (chart.find(f"line[@class='{name}']").attrib for name in ("band", "shipped"))
        low, high, shipped = (float(x[:-1]) for x in (band["x1"], band["x2"], line["x1"]))
        answer = "Yes" if shipped < low else "No" if shipped > high else "Cannot be told"
        answers[NAMES[chart.get("data-model")]] = answer
    return answers


def one_story(cli, *arguments):
    """Fit, check that terminal, page and chart agree, and return the verdict and the answers."""
    out = cli(*arguments, "--verbose").out
    page, evidence = Path("page").read_text(encoding="utf-8"), load_model("m").evidence
    text = html.unescape(re.sub("<[^>]+>", "", page))
    headline, next_step = (re.findall(f"{lead}: (.*)", out) for lead in ("Decision", "Next step"))
    assert len(headline) == len(next_step) == text.count("Next step") == 1
    assert f"<h1>{headline[0][:-1]}</h1>" in page
    assert next_step[0].replace("`", "") in text
    pattern = r"Is (?:it|the \S+ model) better than the (.*?)\? (.*?)\."
    answers = dict(re.findall(pattern, out))
    assert answers == dict(re.findall(pattern, text))
    for name, shown in chart_answers(page).items():
        assert answers[name] == shown or (shown == "No" and "one often leads by as much" in out)
    for least, _, most in re.findall(r"interval (\d+)% (lower|higher) to (\d+)% \2", out):
        assert int(least) <= int(most)
    assert NAMES[evidence["method"]] not in answers
    assert ("No" in answers.values()) == (f"beats the {NAMES[evidence['method']]}" in headline[0])
    return headline[0], next_step[0], answers


def write_task_where_the_source_misleads(kind):
    task = nonlinear(kind, labelled=120)
    flipped = np.where(task.truth == "yes", "no", "yes") if kind == "classes" else -task.truth
    task.y = np.where(task.domain < 0, task.y, flipped)
    write_task(Path(), task)


@pytest.mark.parametrize("kind", ["classes", "number"])
def test_when_a_baseline_wins_the_next_step_ships_it_and_is_not_given_again(cli, kind):
    write_task_where_the_source_misleads(kind)
    headline, step, answers = one_story(cli, *FIT, "--method=source_only")
    method, winner = re.fullmatch(
        r"Fit again with --method (\w+), to save the (.*)\.", step
    ).groups()
    assert headline == f"Use the {winner}: it beats the old-data model."
    assert answers[winner] == "No"
    headline, step, answers = one_story(cli, *FIT, f"--method={method}")
    assert headline == f"Use the {winner}: it beats the old-data model."
    assert "--method" not in step


def test_when_a_baseline_beats_the_combined_model_all_is_then_about_that_baseline(cli, monkeypatch):
    task = nonlinear("number")
    task.y[task.domain < 0] -= 2  # so that the label has not shifted
    write_task(Path(), task)
    for name in ("registry.STUDENT_SHARES", "registry.UNCHANGED_CHANCES", "pooled.SHARES"):
        monkeypatch.setattr(f"kccadaml.members.{name}", Shares(1e-9, 1e-9, 1e-9))
    monkeypatch.setitem(vars(TARGET_ONLY), "prior", lambda fit, split: 0.8)
    headline, step, _ = one_story(cli, *FIT)
    method = re.search(r"--method (\w+)", step)[1]
    assert headline == f"Use the {NAMES[method]}: it beats the combined model."
    _, step, answers = one_story(cli, *FIT, f"--method={method}")
    assert f"--method {method}" not in step
    assert answers["combined model"] == "Yes"
    assert load_model("m").evidence[method]["gain"] == {"value": 0, "low": 0, "high": 0}
    weights = {name for name, weight in load_model("m").evidence["weights"].items() if weight}
    assert weights <= {method, "kernel"}
    for other in ("Student of the teachers", "heat map", "number of labels"):
        assert other not in Path("page").read_text(encoding="utf-8")


def test_an_old_model_that_wins_is_to_be_kept(cli, monkeypatch):
    monkeypatch.setattr("kccadaml.task.memorising.MIN_UNEXPLAINED_SHARE", 1)  # it is that good
    task = scored("number", labelled=60)
    task.X.assign(old=task.truth.round(1), y=task.y).to_csv("t.csv", index=False)
    flags = ["--old-scores=old", "--method=target_only"]
    headline, step, _ = one_story(cli, FIT[0], *FIT[2:], *flags)
    assert headline == "Keep the old model: it beats the new-labels model."
    assert "--method" not in step


def test_an_old_model_of_bare_classes_is_charted_by_its_error(cli):
    task = scored(labelled=80)
    rows = task.X.assign(old=np.where(task.X["old"] > 0.5, "yes", "no"), y=task.y)
    rows.to_csv("t.csv", index=False)
    one_story(cli, FIT[0], *FIT[2:], "--old-scores=old")
    evidence = load_model("m").evidence
    found = evidence["old_model"]["comparison"]
    errors = [evidence[name]["error"] for name in ("adapted", "old_model")]
    assert [found["shipped"], found["value"]] == pytest.approx(errors)
    assert "Error in % (lower is better)" in Path("page").read_text(encoding="utf-8")


@pytest.mark.parametrize(("kind", "measure"), [("classes", "brier"), ("number", "rmse")])
def test_a_replys_percentage_follows_from_the_two_figures_beside_it(cli, kind, measure):
    write_task(Path(), nonlinear(kind))
    out, evidence = cli(*FIT, "--verbose").out, load_model("m").evidence
    replies = re.findall(r"(\d+)% (lower|higher): ([\d.]+) against ([\d.]+)", out)
    for reply, rival in zip(
        replies, ("source_only", "target_only", "pooled", "kcca_daml"), strict=True
    ):
        ours, theirs = (evidence[name]["metrics"][measure]["value"] for name in ("adapted", rival))
        assert [float(reply[2]), float(reply[3])] == pytest.approx([ours, theirs], rel=0.005)
        assert int(reply[0]) == pytest.approx(100 * abs(1 - ours / theirs), abs=0.51)
        assert (reply[1] == "lower") == (ours < theirs)
    if kind == "number":
        typical = f"Predictions of y are typically off by about {evidence['adapted']['error']:.2g}."
        assert typical in out


def test_a_disagreement_of_two_measures_is_put_in_words():
    write_task(Path(), nonlinear())
    model = adapt("s.csv", "t.csv", label="y").model
    assert model.evidence["source_only"]["gain"]["value"] > 0
    for error, disagrees in ((1.0, True), (99.0, False)):
        model.fit_evidence.models["source_only"].metrics["error"] = Figure(
            value=error, low=0, high=100
        )
        verdict = Verdict.of(model.fit_evidence, model.schema)
        assert ("By error it is the other way round" in verdict.replies[0].grounds) == disagrees
        assert not disagrees or "decides where measures disagree" in verdict.measure_note


@pytest.mark.parametrize("seed", range(4))
def test_ticks_are_round_and_cover_the_values(seed):
    rng = np.random.default_rng(seed)
    for _ in range(200):
        size = 10 ** rng.uniform(-6, 9)
        values = size * (rng.normal() + rng.normal(size=2) * 10 ** rng.uniform(-2, 0))
        axis = Axis.covering("", values)
        assert all(-1e-6 <= axis.position(value) <= 1 + 1e-6 for value in values)
        ticks = [tick.replace(",", "") for tick in axis.ticks]
        ticks = [float(t.replace("k", "e3").replace("M", "e6").replace("G", "e9")) for t in ticks]
        assert ticks == pytest.approx(np.linspace(axis.low, axis.high, len(ticks)), abs=size * 1e-9)
        assert 2 <= len(ticks) <= 6
        assert f"{ticks[1] - ticks[0]:.5e}"[:7] in ("1.00000", "2.00000", "5.00000")


@pytest.mark.parametrize(("scale", "unit"), [(1e-5, "0.00001"), (1, None), (1e4, "10000")])
def test_a_heat_map_shows_the_digits_of_any_size_of_figure(scale, unit):
    svg = render_heat_map([1, 2], [4], [[1.23 * scale, 4.56 * scale]], (2, 4), "Brier score")
    assert ">1.23<" in svg
    assert ">4.56<" in svg
    assert (f"in units of {unit};" in svg) == bool(unit)
    assert svg.count('stroke-width="3"') == 2  # the cell in use, and its key


def test_short_classes_head_the_confusion_matrix_and_long_ones_are_numbered(cli, fitted):
    assert "#1" not in re.sub(r"#\w{3,6}\b", "", (fitted / "report.html").read_text("utf-8"))
    task = nonlinear()
    task.y = [label and f"{label}, said the customer in the end" for label in task.y]
    write_task(Path(), task)
    cli(*FIT)
    assert '<th scope="col">#2</th>' in Path("page").read_text(encoding="utf-8")
