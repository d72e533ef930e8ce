"""The evidence in words, for the page and the terminal."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from kccadaml.columns.sampling import looks_far_ahead
from kccadaml.columns.schema import listed
from kccadaml.errors import option
from kccadaml.evidence.advice import STOP
from kccadaml.evidence.leakage import evidence_warnings
from kccadaml.evidence.metrics import METRICS
from kccadaml.evidence.verdict import (
    BASELINES,
    CONSTANT,
    HELPED,
    HURT,
    OLD_MODEL,
    UNCLEAR,
    baselines_in,
)
from kccadaml.report.rendering import METHODS

QUESTIONS = {
    "source_only": "Is it better than keeping the old model?",
    "target_only": "Did the old data help beyond the new labels?",
    "pooled": "Is it better than pooling old and new rows?",
}
QUESTIONS_WITH_OLD_MODEL = QUESTIONS | {
    OLD_MODEL: QUESTIONS["source_only"],
    "source_only": "Is it better than a new model of the old rows?",
    "target_only": "Did the old model help beyond the new labels?",
}
REPLIES = {HELPED: "Yes", HURT: "No", UNCLEAR: "Cannot be told"}
MIN_CLASS_ROWS = 10  # rows of a class
CLASSES_SHOWN = 12
BACKWARDS_AUC = 0.4  # below this, an old model's scores may be for the wrong class


def figure(value: float | None, unit: str = "", scale: float = 0.0) -> str:
    """Three or four digits and never an exponent. What is negligible beside `scale` is 0."""
    if value is None:
        return "unknown"
    if unit:
        return f"{value:.1f}{unit}"
    if abs(value) >= 1000:
        return f"{value:,.0f}"
    value = 0.0 if abs(value) < max(1e-4 * scale, 1e-12) else value
    return np.format_float_positional(value, 3, fractional=False, trim="-")


def estimate_text(measured: Mapping[str, Any], name: str) -> str:
    metric, unit = measured["metrics"][name], METRICS[name].unit
    if metric["value"] is None or metric["low"] is None:
        return figure(metric["value"], unit)
    low, high = figure(metric["low"], unit), figure(metric["high"], unit)
    return f"{figure(metric['value'], unit)} (95% interval {low} to {high})"


def metric_title(name: str, positive: str | None, classes: Sequence[str] | None) -> str:
    """A figure for one class names it. Two classes have the same AUC."""
    title = METRICS[name].title
    if not METRICS[name].of_one_class or (name == "auc" and len(classes or ()) == 2):
        return title
    return f"mean {title}" if positive is None else f"{title} for {positive}"


def no_evidence(evidence: Mapping[str, Any]) -> str:
    if evidence["method"] == OLD_MODEL:
        return "No row has a label yet, so this is the old model as it is."
    return f"There are too few labelled target {_units(evidence)} to check the model against."


def advice_text(evidence: Mapping[str, Any]) -> str:
    advice = evidence["advice"]
    count, gain = f"{advice['labels']:,}", advice["gain"]
    if advice["action"] == STOP:
        outcome = f"{count} more would lower the loss by only about {max(gain, 0.1):.1f}%"
        lead = f"Stop labelling: {outcome}"
    else:
        rows = "row" if advice["labels"] == 1 else "rows"
        lead = f"Label about {count} more {rows}, from `kccadaml suggest` or at random"
        if gain is None:
            return f"Advice: {lead}."
        lead += f". That should lower the loss by about {max(gain, 1):.0f}%"
    name = "error" if "classes" in evidence[CONSTANT] else "rmse"
    now, then = (figure(advice[key], METRICS[name].unit) for key in ("margin", "forecast_margin"))
    title = METRICS[name].title
    return f"Advice: {lead}, and narrow the expected {title} from ±{now} to ±{then}."


def _units(evidence: Mapping[str, Any]) -> str:
    return "rows" if evidence["sampling"]["entities"] is None else "entities"


def held_out_rows_text(evidence: Mapping[str, Any]) -> str:
    """Which rows the figures are from."""
    sampling, text = evidence["sampling"], f"{evidence['rows']:,} held-out labelled target rows"
    if sampling["entities"] is not None:
        text += f" of {sampling['entities']:,} entities, each held out whole"
    if sampling["extrapolation"] is not None:
        text += ", predicted from earlier rows only"
    if sampling["suggested"]:
        text += f", of which {sampling['suggested']:,} were suggested and are weighted"
    return text


def model_names(evidence: Mapping[str, Any]) -> dict[str, str]:
    """The shipped model first."""
    of_classes = "classes" in evidence[CONSTANT]
    names = METHODS | {CONSTANT: "Always the " + ("commonest class" if of_classes else "mean")}
    return {key: names[key] for key in [evidence["method"], *names] if key in evidence}


def replies(evidence: Mapping[str, Any]) -> list[dict[str, str]]:
    """For each baseline: the question, the verdict, the reply and its grounds."""
    results, questions = [], QUESTIONS_WITH_OLD_MODEL if OLD_MODEL in evidence else QUESTIONS
    for name in baselines_in(evidence):
        baseline, grounds = evidence[name], f"Too few {_units(evidence)}."
        if gain := baseline["gain"]:
            side = "lower" if gain["value"] >= 0 else "higher"
            ends = sorted(gain[end] * (1 if side == "lower" else -1) for end in ("low", "high"))
            measure = "error" if baseline.get("only_classes") else "loss"
            grounds = (
                f"The {measure} is {abs(gain['value']):.0f}% {side} "
                f"(80% interval {round(ends[0])}% to {round(ends[1])}%)."
            )
        if baseline["verdict"] != HURT and evidence["sampling"]["differences"]:
            grounds += " But the labelled rows are unlike the rest."
        elif baseline["verdict"] == HURT and name == OLD_MODEL:
            grounds += " Keep the old model."
        elif baseline["verdict"] == HURT:
            grounds += f" To ship that model, use {option('method')} {name}."
        elif baseline["more_labels"]:
            whose = "" if evidence["sampling"]["entities"] is None else ", of new entities,"
            grounds += f" About {baseline['more_labels']:,} more labels{whose} would tell."
        elif baseline["verdict"] == UNCLEAR and gain:
            grounds += " That is too close for more labels to be likely to tell."
        reply = {
            "question": questions[name],
            "reply": REPLIES[baseline["verdict"]],
            "grounds": grounds,
        }
        if baseline["verdict"] == HELPED and looks_far_ahead(evidence["sampling"]):
            reply["reply"] += ", in the short run"
        results.append({**reply, "verdict": baseline["verdict"]})
    return results


def main_verdicts(evidence: Mapping[str, Any]) -> tuple[str, str]:
    """Against the old model, and against a model of the new labels alone."""
    return evidence[baselines_in(evidence)[0]]["verdict"], evidence["target_only"]["verdict"]


def headline(evidence: Mapping[str, Any]) -> str:
    old, alone = main_verdicts(evidence)
    start = "starting from it" if OLD_MODEL in evidence else "the old data"
    if HURT in (old, alone):
        better = "the old model" if old == HURT else "a model of the new labels alone"
        return f"Adapting did worse than {better}"
    return {
        (HELPED, HELPED): f"Adapting beat the old model, and {start} helped",
        (HELPED, UNCLEAR): "Adapting beat the old model",
        (UNCLEAR, HELPED): "The old model helped, and may still do as it is"
        if OLD_MODEL in evidence
        else "The old data helped, and the old model may still do",
        (UNCLEAR, UNCLEAR): "Whether adapting helped cannot be told",
    }[old, alone]


def cautions(evidence: Mapping[str, Any], classes: Sequence[str] | None) -> list[str]:
    shipped, found = evidence[evidence["method"]], []
    if evidence["method"] in BASELINES:
        found.append(
            f"The replies are for the combined model, but {evidence['method']} is shipped."
        )
    if count := evidence["outliers"]:
        found.append(
            f"The figures include {count:,} far-out {'label' if count == 1 else 'labels'} that "
            "training clipped. If mistyped, correct or empty such labels, and fit again."
        )
    if not classes:
        return found
    old_auc = evidence[OLD_MODEL]["metrics"]["auc"]["value"] if OLD_MODEL in evidence else None
    if old_auc is not None and old_auc < BACKWARDS_AUC:
        found.append(
            "The old model ranks the classes worse than chance. Check which class each score is "
            f"for: {option('positive')} names that of a single probability."
        )
    if threshold := evidence["threshold"]:
        found.append(
            f"Class {threshold['class']} is predicted from a probability of {threshold['value']:g}."
        )
    if shipped["error"] >= evidence[CONSTANT]["error"] > 0:
        found.append(
            "The error is no lower than always guessing the commonest class. Judge by AUC, and to "
            f"find more of a rare class set {option('threshold')} or {option('cost')}."
        )
    rare = [
        c for c, n in zip(classes, shipped["classes"], strict=True) if n["rows"] < MIN_CLASS_ROWS
    ]
    if rare:
        found.append(
            f"Too rare to judge, with under {MIN_CLASS_ROWS} labelled rows: "
            f"{listed(rare, CLASSES_SHOWN)}."
        )
    return found


def details(
    measured: Mapping[str, Any], classes: Sequence[str] | None, lead: str, positive: str | None
) -> list[str]:
    """The other metrics, and each class's precision and recall."""
    others = [name for name in measured["metrics"] if name != lead]
    rows = [
        (metric_title(name, positive, classes), estimate_text(measured, name)) for name in others
    ]
    each = sorted(
        zip(classes or (), measured.get("classes", ()), strict=True),
        key=lambda pair: -pair[1]["rows"],
    )
    rows += [
        (
            f"class {name}",
            f"precision {figure(figures['precision'], '%')}, "
            f"recall {figure(figures['recall'], '%')}, "
            f"{figures['rows']:,} rows",
        )
        for name, figures in each[:CLASSES_SHOWN]
    ]
    return _aligned(rows)


def _aligned(rows: Sequence[tuple[str, str]]) -> list[str]:
    width = min(34, max(len(name) for name, _ in rows) + 2)
    return [f"  {name + ': ':{width}}{text}" for name, text in rows]


def verdict_text(evidence: Mapping[str, Any], classes: Sequence[str] | None) -> str:
    lead, verdict = evidence["metric"], f"Verdict: {headline(evidence)}."
    title = metric_title(lead, evidence["positive"], classes)
    if not evidence["rows"]:
        return "\n".join(
            [f"Expected {title}: unknown", verdict, no_evidence(evidence), advice_text(evidence)]
        )
    (shipped, _), *others = model_names(evidence).items()
    lines = ["{question} {reply}.\n  {grounds}".format(**reply) for reply in replies(evidence)]
    lines += ["", f"Expected {title}: {estimate_text(evidence[shipped], lead)}"]
    lines += _aligned([(name, estimate_text(evidence[key], lead)) for key, name in others])
    lines += [f"On the same {held_out_rows_text(evidence)}:"]
    lines += details(evidence[shipped], classes, lead, evidence["positive"])
    if len(evidence["trust"]) > 1:
        lines.append("Trust in each source, from 0 to 1:")
        lines += _aligned([(name, f"{trust:.2f}") for name, trust in evidence["trust"].items()])
    return "\n".join(
        [
            *lines,
            *cautions(evidence, classes),
            "",
            verdict,
            *evidence_warnings(evidence),
            advice_text(evidence),
        ]
    )


def evaluation_text(result: Mapping[str, Any], classes: Sequence[str] | None) -> str:
    lead, positive = next(iter(result["metrics"])), result.get("positive")
    title, rows = METRICS[lead].title, f"{result['rows']:,} rows"
    if result["entities"]:
        rows += f" of {result['entities']:,} entities"
    lines = [f"{title[0].upper()}{title[1:]} on {rows}: {estimate_text(result, lead)}"]
    lines += details(result, classes, lead, positive)
    if "coverage" in result:
        level, coverage = 100 * result["level"], result["coverage"]
        lines.append(f"The {level:g}% intervals hold {coverage:.1f}% of the values.")
    if unseen := result.get("unseen_classes"):
        named = [f"{name} ({count:,} rows)" for name, count in unseen.items()]
        lines.append(
            f"The model never saw these classes, and always misses them: {listed(named)}. "
            "Label some such rows, and fit again."
        )
    if verdict := result["verdict"]:
        grounds = []
        for name, check in result["checks"].items():
            if check["verdict"] == verdict and name == "coverage":
                found, aimed_at = result["coverage"], check["expected"]["value"]
                grounds.append(
                    ("values in their intervals", f"{found:.1f}%, against {aimed_at:g}%")
                )
            elif check["verdict"] == verdict:
                unit, expected = METRICS[name].unit, check["expected"]
                expectation = "better than chance"
                if expected["low"] is not None:
                    ends = (figure(expected[key], unit) for key in ("value", "low", "high"))
                    expectation = "{} ({} to {})".format(*ends)
                found = figure(result["metrics"][name]["value"], unit)
                grounds.append(
                    (metric_title(name, positive, classes), f"{found}, against {expectation}")
                )
        lines += [f"That is {verdict}. Against what the fit expected:", *_aligned(grounds)]
    return "\n".join(lines)
