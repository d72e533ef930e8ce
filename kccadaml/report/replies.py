"""Whether the fitted model is better than each rival, in words."""

from collections.abc import Sequence
from dataclasses import dataclass

from kccadaml.columns.schema import Schema
from kccadaml.evidence.allowances import looks_far_ahead
from kccadaml.evidence.evidence import HELPED, HURT, UNCLEAR, Comparison, Evidence
from kccadaml.evidence.metrics import METRICS
from kccadaml.evidence.verdict import MIN_GAIN
from kccadaml.report.wording import MODEL_NAMES, figure, metric_title, units

ANSWERS = {HELPED: "Yes", HURT: "No", UNCLEAR: "Cannot be told"}


@dataclass(frozen=True)
class Reply:
    """Whether the shipped model is better than one rival."""

    rival: str  # its key in the evidence
    verdict: str
    question: str
    answer: str
    grounds: str


def horizon(evidence: Evidence) -> str:
    return " in the short run" if looks_far_ahead(evidence.sampling) else ""


def reply_about(evidence: Evidence, schema: Schema, name: str, subject: str) -> Reply:
    """`subject` names the fitted model."""
    rival = evidence.models[name]
    verdict, comparison = rival.verdict, rival.comparison
    grounds = [_comparison_text(comparison) if comparison else f"Too few {units(evidence)}."]
    if verdict == UNCLEAR and rival.gain:
        is_tiny = abs(rival.gain.value) <= 100 * MIN_GAIN
        luck = ": of several rivals, one often leads by as much" * (rival.gain.high < 0)
        grounds.append("That is too small to matter." if is_tiny else f"That may be chance{luck}.")
    if _lead_metric_disagrees(evidence, name):
        lead = evidence.metric
        ours, theirs = (_lead_figure(evidence, key) for key in (evidence.method, name))
        title = metric_title(lead, evidence.positive, schema.classes)
        grounds.append(f"By {title} it is the other way round: {ours} against {theirs}.")
    question = f"Is {subject} better than the {MODEL_NAMES[name]}?"
    answer = ANSWERS[verdict] + (horizon(evidence) if verdict == HELPED else "")
    return Reply(name, verdict, question, answer, " ".join(grounds))


def _comparison_text(comparison: Comparison) -> str:
    """The percentages are of the rival's figure, so they can be checked against the two figures."""
    metric, ours, theirs = (
        METRICS[comparison.measure],
        comparison.shipped,
        comparison.value,
    )
    figures = f"{figure(ours, metric.unit)} against {figure(theirs, metric.unit)}"
    if ours > 10 * theirs or not theirs:
        return f"Its {metric.title} is {figures}."

    def difference(value: float) -> str:
        percent = min(100, 100 * (value - ours) / theirs)
        return f"{abs(percent):.0f}% {'lower' if percent >= 0 else 'higher'}"

    value, low, high = map(difference, (theirs, comparison.low, comparison.high))
    if theirs < ours:  # so that the range runs from the least rise to the most
        low, high = high, low
    return f"Its {metric.title} is {value}: {figures} (80% interval {low} to {high})."


def _lead_figure(evidence: Evidence, model: str) -> str:
    lead = evidence.metric
    return figure(evidence.models[model].metrics[lead].value, METRICS[lead].unit)


def _lead_metric_disagrees(evidence: Evidence, rival: str) -> bool:
    """Whether it orders the shipped model and the rival otherwise than the measure that decides."""
    lead, models, gain = evidence.metric, (evidence.method, rival), evidence.models[rival].gain
    ours, theirs = (evidence.models[model].metrics[lead].value for model in models)
    comparison = evidence.models[rival].comparison
    if not (gain and comparison) or ours is None or theirs is None or comparison.measure == lead:
        return False
    if _lead_figure(evidence, models[0]) == _lead_figure(evidence, rival):
        return False
    return bool(((ours > theirs) == METRICS[lead].higher_is_better) != (gain.value >= 0))


def measure_note(evidence: Evidence, schema: Schema, rivals: Sequence[str]) -> str:
    disagrees = any(_lead_metric_disagrees(evidence, rival) for rival in rivals)
    metric = METRICS["brier" if schema.classes else "rmse"]
    note = f"The {metric.title} is {metric.meaning}."
    if disagrees and schema.classes:
        note += (
            " It decides where measures disagree: it counts how sure each prediction was, so a "
            "few lucky rows sway it less."
        )
    return note + " It decides where measures disagree." * (disagrees and not schema.classes)
